/* Prints what the C library finds of the system. With an argument, it only loads that library. */
#include <dlfcn.h>
#include <grp.h>
#include <iconv.h>
#include <locale.h>
#include <netdb.h>
#include <pwd.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

static void convert(const char *encoding) {
    char text[] = "\xe6\x97\xa5", result[8] = "", *from = text, *to = result;
    size_t left = 3, room = 7;
    iconv_t converter = iconv_open(encoding, "UTF-8");
    if (converter != (iconv_t)-1) iconv(converter, &from, &left, &to, &room);
    printf("%s=%02hhx%02hhx\n", encoding, result[0], result[1]);
}

int main(int count, char **words) {
    if (count > 1) return !dlopen(words[1], RTLD_NOW);
    time_t start = 0;
    setenv("TZ", "Asia/Tokyo", 1);
    printf("hour=%d\n", localtime(&start)->tm_hour);
    struct servent *service = getservbyname("https", "tcp");
    printf("https=%d\n", service ? ntohs(service->s_port) : -1);
    struct protoent *protocol = getprotobyname("udp");
    printf("udp=%d\n", protocol ? protocol->p_proto : -1);
    printf("rpc=%d\n", !!getrpcbyname("nfs"));
    printf("localhost=%d\n", !!gethostbyname("localhost"));
    printf("root=%d\n", getpwnam("root") && getgrnam("root"));
    printf("tmp=%d\n", !!tmpfile());
    printf("locale=%d\n", setlocale(LC_ALL, "C.UTF-8") && mblen("\xc3\xa9", 2) == 2);
    convert("EUC-JP");
    return 0;
}
