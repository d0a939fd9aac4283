// Loads each library that it is given, and prints what it says of itself.
#include <dlfcn.h>
#include <stdio.h>

int main(int words, char **word) {
    while (*++word) {
        void *library = dlopen(*word, RTLD_NOW);
        if (!library) return puts(dlerror());
        int (*count)(void) = dlsym(library, "count");
        const char *(*describe)(void) = dlsym(library, "describe");
        printf("%s %d\n", describe(), count());
    }
}
