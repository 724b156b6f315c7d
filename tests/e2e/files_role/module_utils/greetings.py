import getpass
import os


def greeting():
    return f"{os.environ['WORD']} from {getpass.getuser()}\n"
