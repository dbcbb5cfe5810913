// Times the C interface: `interfaces WHAT THREADS` prints the seconds for one operation.
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "stagelight.h"

static const char *what;
static stagelight_pipeline *pipeline;
static const stagelight_label *label;

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec + time.tv_nsec * 1e-9;
}

static int32_t nothing(void *data) { return data != NULL; }

static void repeat(int count) {
  if (!strcmp(what, "switch")) {
    stagelight_worker *run;
    stagelight_run_begin(pipeline, &run);
    for (int i = 0; i < count; i++) stagelight_enter(run, i & 1);
    stagelight_end(run, false);
  } else if (strstr(what, "queue")) {
    stagelight_queue *queue;
    stagelight_event gate;
    stagelight_queue_create(strstr(what, "profiled"), &queue);
    stagelight_user_event_create(&gate);
    for (int i = 0; i < count; i++) stagelight_enqueue(queue, "job", nothing, NULL, &gate, i == 0, NULL);
    stagelight_user_event_end(gate, false);
    stagelight_event_release(gate);
    stagelight_queue_destroy(queue);
  } else {
    const stagelight_label *own = label;
    for (int i = 0; i < count; i++) {
      stagelight_span span;
      stagelight_span_begin(own, &span);
      stagelight_span_end(&span);
    }
  }
}

static void *measure(void *seconds) {
  int count = strstr(what, "queue") ? 20000 : 500000;
  repeat(count);
  double started = now();
  repeat(count);
  *(double *)seconds = (now() - started) / count;
  return NULL;
}

int main(int argc, char **argv) {
  if (argc != 3) return 2;
  what = argv[1];
  stagelight_func funcs[] = {{.name = "outer", .parent = STAGELIGHT_ROOT}, {.name = "inner", .parent = 0}};
  stagelight_pipeline_create("switches", 0, funcs, 2, NULL, 0, &pipeline);
  stagelight_label_get("span", NULL, &label);
  stagelight_enable(!strstr(what, "off") && !strstr(what, "queue"));
  stagelight_keep_timeline(strstr(what, "timeline"));

  int threads = atoi(argv[2]) == 2 ? 2 : 1;
  double seconds[2] = {0, 0};
  pthread_t ids[2];
  for (int i = 0; i < threads; i++) pthread_create(&ids[i], NULL, measure, &seconds[i]);
  for (int i = 0; i < threads; i++) pthread_join(ids[i], NULL);
  printf("%g\n", (seconds[0] + seconds[1]) / threads);
  return 0;
}
