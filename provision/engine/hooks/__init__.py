"""What happens around each step of an apply, apart from the step itself."""
