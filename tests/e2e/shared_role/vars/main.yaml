strong: from the role
