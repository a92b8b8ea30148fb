"""Prints how calls with odd paths and flags end."""

import errno
import fcntl
import os
import resource

NAMES = [
    *["", ".", "..", "file", "file/", "file/x", "folder", "folder/", "folder/.", "folder/../file"],
    *["link", "link/", "to-folder", "to-folder/", "to-folder/none", "dangling", "dangling/x"],
    *["loop", "none", "none/", "none/../file", "x" * 300, "folder//inner"],
]
FLAGS = [0, os.O_NOFOLLOW, os.O_DIRECTORY, os.O_NONBLOCK | os.O_APPEND]


def opened(name, flags, folder=None):
    file = os.open(name, flags, dir_fd=folder)
    kept = fcntl.fcntl(file, fcntl.F_GETFL) & (os.O_NONBLOCK | os.O_APPEND)
    state = kept, os.get_inheritable(file)
    os.close(file)
    return state


def show(call, *arguments):
    try:
        print(call.__name__, arguments[0][:20], call(*arguments))
    except OSError as error:
        print(call.__name__, arguments[0][:20], errno.errorcode[error.errno])


def afresh(top, number):
    os.makedirs(f"{top}/{number}/here/folder")
    os.chdir(f"{top}/{number}/here")
    for name in ["file", "folder/inner"]:
        os.close(os.open(name, os.O_CREAT | os.O_WRONLY))
    links = {"link": "file", "to-folder": "folder", "dangling": "none", "loop": "loop"}
    for name, target in links.items():
        os.symlink(target, name)


def made_folder(name):
    before = os.umask(0o027)
    try:
        os.mkdir(name)
    finally:
        os.umask(before)
    return oct(os.stat(name).st_mode)


def made_link(name):
    os.symlink("somewhere", name)
    return os.readlink(name)


top = os.getcwd()
changes = [(os.unlink,), (os.rmdir,), (os.rename, "new"), (os.link, "new")]
changes += [(os.chmod, 0o755), (os.truncate, 1), (made_folder,), (made_link,)]
for number, (name, (call, *rest)) in enumerate((name, it) for name in NAMES for it in changes):
    afresh(top, number)
    show(call, name, *rest)
    print(sorted(os.listdir(f"{top}/{number}/here")))

afresh(top, "opens")
folder = os.open("folder", os.O_RDONLY)
for name in NAMES:
    for flags in FLAGS:
        show(opened, name, flags)
    show(opened, name, 0, folder)
show(opened, "inner", 0, 99)
resource.setrlimit(resource.RLIMIT_NOFILE, (folder + 1, folder + 1))
show(opened, "file", 0)
