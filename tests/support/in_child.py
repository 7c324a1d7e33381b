"""What tests of the child runner call in the child."""


def run(source):
    names = {}
    exec(source, names)
    return names.get("result")
