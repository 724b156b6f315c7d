/* Preloaded into every program in a host, so that pip, conda and Python see the same kernel and glibc
 * versions as uname and getconf do. */
#include <dlfcn.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <unistd.h>

#ifndef RTLD_NEXT
#define RTLD_NEXT ((void *)-1L)
#endif

int uname(struct utsname *name) {
    if (syscall(SYS_uname, name) != 0) return -1;
    int file = open("/run/sandbox/kernel", O_RDONLY | O_CLOEXEC);
    if (file >= 0) {
        ssize_t length = read(file, name->release, sizeof name->release - 1);
        if (length > 0) name->release[length] = '\0';
        close(file);
    }
    return 0;
}

const char *gnu_get_libc_version(void) { return GLIBC; }

size_t confstr(int name, char *buffer, size_t size) {
    if (name == _CS_GNU_LIBC_VERSION) return snprintf(buffer, buffer ? size : 0, "glibc %s", GLIBC) + 1;
    size_t (*real)(int, char *, size_t) = dlsym(RTLD_NEXT, "confstr");
    return real(name, buffer, size);
}
