// Loads the library, runs, shuts down and unloads it, a hundred times.
#include <assert.h>
#include <dirent.h>
#include <dlfcn.h>
#include <pthread.h>
#include <time.h>

#include "stagelight.h"

#define CALL(function) (__extension__(__typeof__(&function)) dlsym(library, #function))

static int threads(void) {
  DIR *tasks = opendir("/proc/self/task");
  int count = -2;
  while (readdir(tasks)) count++;
  closedir(tasks);
  return count;
}

// A thread that has been joined may stay listed for a moment.
static bool threads_settle_at(int count) {
  for (int tries = 0; tries < 10000 && threads() > count; tries++) nanosleep(&(struct timespec){0, 1000000}, NULL);
  return threads() == count;
}

static void *use(void *library) {
  stagelight_func func = {.name = "func", .parent = STAGELIGHT_ROOT};
  stagelight_pipeline *pipeline;
  assert(CALL(stagelight_pipeline_create)("reloaded", 0, &func, 1, NULL, 0, &pipeline) == STAGELIGHT_OK);
  for (int session = 0; session < 2; session++) {
    stagelight_worker *run;
    CALL(stagelight_run_begin)(pipeline, &run);
    // Beside the main thread and this one, there are the sampler and the thread that reports at exit.
    assert(threads() == 4);
    CALL(stagelight_end)(run, false);
    CALL(stagelight_shutdown)();
    CALL(stagelight_shutdown)();
    assert(threads_settle_at(2));
  }
  CALL(stagelight_pipeline_destroy)(pipeline);
  return NULL;
}

int main(int argc, char **argv) {
  assert(argc == 2);
  for (int round = 0; round < 100; round++) {
    void *library = dlopen(argv[1], RTLD_NOW);
    assert(library);
    // A library stays loaded while any thread has its thread-local destructors still to run.
    pthread_t user;
    assert(pthread_create(&user, NULL, use, library) == 0 && pthread_join(user, NULL) == 0);
    assert(threads_settle_at(1));
    assert(dlclose(library) == 0);
    assert(!dlopen(argv[1], RTLD_NOW | RTLD_NOLOAD));
  }
  return 0;
}
