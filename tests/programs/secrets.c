/* Asks each TLS library what the recorder must not change. The libraries come by dlopen. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

static void own(void) {}

static const char *name_of(void *callback) {
  return callback == own ? "own" : callback ? "other" : "none";
}

int main(void) {
  for (int round = 0; round < 2; round++) {
    void *library = dlopen("libssl.so.3", RTLD_NOW), *owner;
    void *(*make)(void *) = dlsym(library, "SSL_CTX_new"), *(*method)(void);
    void *(*get)(void *) = dlsym(library, "SSL_CTX_get_keylog_callback");
    void (*set)(void *, void *) = dlsym(library, "SSL_CTX_set_keylog_callback");
    method = dlsym(library, "TLS_method");
    printf("%s", name_of(get(owner = make(method()))));
    set(owner, own);
    printf(" %s %d\n", name_of(get(owner)), !make(NULL));
    dlclose(library);

    library = dlopen("libgnutls.so.30", RTLD_NOW);
    int (*start)(void **, unsigned) = dlsym(library, "gnutls_init");
    get = dlsym(library, "gnutls_session_get_keylog_function");
    set = dlsym(library, "gnutls_session_set_keylog_function");
    Dl_info found;
    start(&owner, 2);
    printf("%s", dladdr(get(owner), &found) ? found.dli_fname : "nowhere");
    set(owner, own);
    printf(" %s\n", name_of(get(owner)));
    dlclose(library);
  }
  char *(*variable)(const char *) = dlsym(dlopen("libnspr4.so", RTLD_NOW), "PR_GetEnvSecure");
  printf("%d %d\n", !getenv("SSLKEYLOGFILE"), !variable || !variable("SSLKEYLOGFILE"));
}
