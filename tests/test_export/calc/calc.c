// A stand-in for a GPU library: it has state, a sibling, and data beside the name it was loaded by.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <libgen.h>
#include <stdio.h>
#include <string.h>

const char *helper(void);

int count(void) {
    static int calls;
    return ++calls;
}

const char *describe(void) {
    static char text[8192];
    char data[16] = "no data";
    Dl_info own;
    dladdr(describe, &own);
    snprintf(text, sizeof text, "%s/calc.images/kernel", dirname(strdup(own.dli_fname)));
    FILE *file = fopen(text, "r");
    if (file) fscanf(file, "%15s", data);
    snprintf(text, sizeof text, "%s %s", helper(), data);
    return text;
}
