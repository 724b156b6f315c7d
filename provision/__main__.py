from provision.cli.main import program

program()
