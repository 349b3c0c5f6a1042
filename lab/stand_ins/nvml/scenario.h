/* Reads the scenario file. Its format is described in scenario.py. For single-threaded clients only. */
#include <fcntl.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <unistd.h>

enum { OK, INVALID_ARGUMENT = 2, NOT_SUPPORTED, NOT_FOUND = 6, INSUFFICIENT_SIZE, NOT_LOADED = 9, TIMEOUT };

static struct line { char *key, *value; } *lines;
static size_t line_count;

static void parse(int file, size_t size) {
    static char *text;
    text = realloc(text, size + 1);
    ssize_t length = read(file, text, size);
    text[length > 0 ? length : 0] = 0;
    lines = realloc(lines, (size / 2 + 1) * sizeof *lines);
    line_count = 0;
    for (char *rest = text, *line; (line = strsep(&rest, "\n"));) {
        char *key = strsep(&line, "=");
        if (line) lines[line_count++] = (struct line){key, line};
    }
}

/* The file stays open so that its successor cannot get the same inode number and pass for it. */
static int reload(void) {
    static int file = -1;
    static struct stat seen;
    const char *path = getenv("NVML_SCENARIO") ?: "/run/nvml/scenario";
    struct stat now;
    if (stat(path, &now)) return 0;
    if (file >= 0 && now.st_ino == seen.st_ino && now.st_size == seen.st_size &&
        !memcmp(&now.st_mtim, &seen.st_mtim, sizeof now.st_mtim))
        return 1;
    if (file >= 0) close(file);
    if ((file = open(path, O_RDONLY | O_CLOEXEC)) < 0 || fstat(file, &seen)) return 0;
    parse(file, seen.st_size);
    return 1;
}

/* The last line with this key wins, and an empty value takes the key away. */
static const char *lookup(const char *format, ...) {
    char key[96];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(key, sizeof key, format, arguments);
    va_end(arguments);
    for (size_t i = line_count; i--;)
        if (!strcmp(lines[i].key, key)) return *lines[i].value ? lines[i].value : NULL;
    return NULL;
}

static int setting(const char *owner, const char *key) { return atoi(lookup("%s.%s", owner, key) ?: "0"); }

/* Hangs, crashes or gives the error code that the scenario holds for "driver" or for one GPU. */
static int misbehave(const char *owner) {
    while (reload() && setting(owner, "hang")) usleep(20000);
    if (!reload()) return NOT_LOADED;
    if (setting(owner, "crash")) {
        prctl(PR_SET_DUMPABLE, 0);
        raise(SIGSEGV);
    }
    return setting(owner, "error");
}
