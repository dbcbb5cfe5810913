// A hand-written pipeline on pthreads.
//
//   cc pthreads.c $(pkg-config --cflags --libs stagelight) -pthread -o pthreads
//   STAGELIGHT=1 ./pthreads
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#include "stagelight.h"

enum { WIDTH = 1024, HEIGHT = 512, THREADS = 2, RUNS = 50 };
enum { FILL, SMOOTH, SQUARE };

static const stagelight_func FUNCS[] = {
    {.name = "fill", .parent = STAGELIGHT_ROOT},
    {.name = "smooth", .parent = STAGELIGHT_ROOT},
    {.name = "square", .parent = SMOOTH, .stack_bytes = WIDTH * sizeof(float)},
};

// Each trip of tally 0 is one row of `smooth`.
static const stagelight_count COUNTS[] = {{0, SMOOTH, "points_computed", WIDTH - 1}};

struct share {
  const stagelight_tasks *tasks;
  float *image;
  int first_row;
};

static void *smooth_rows(void *argument) {
  const struct share *share = argument;
  stagelight_worker *task;
  stagelight_task_begin(share->tasks, SMOOTH, &task);
  for (int y = share->first_row; y < HEIGHT; y += THREADS) {
    float *row = share->image + y * WIDTH, squares[WIDTH];
    stagelight_enter(task, SQUARE);
    for (int x = 0; x < WIDTH; x++) squares[x] = row[x] * row[x];
    stagelight_enter(task, SMOOTH);
    for (int x = 1; x < WIDTH; x++) row[x] = (row[x - 1] + squares[x]) / 2;
  }
  if (task->tallies) task->tallies[0] += HEIGHT / THREADS;
  stagelight_end(task, false);
  return NULL;
}

static void run_once(const stagelight_pipeline *pipeline) {
  const int64_t bytes = WIDTH * HEIGHT * sizeof(float);
  stagelight_worker *run;
  stagelight_run_begin(pipeline, &run);

  stagelight_run_stage(run, FILL);
  float *image = malloc(bytes);
  if (!image) {
    stagelight_end(run, true);
    return;
  }
  stagelight_account(run, FILL, bytes);
  for (int i = 0; i < WIDTH * HEIGHT; i++) image[i] = (float)(i % 255) / 255;

  stagelight_run_stage(run, SMOOTH);
  stagelight_tasks *tasks;
  stagelight_parallel_begin(run, &tasks);
  pthread_t threads[THREADS];
  struct share shares[THREADS];
  for (int i = 0; i < THREADS; i++) {
    shares[i] = (struct share){tasks, image, i};
    pthread_create(&threads[i], NULL, smooth_rows, &shares[i]);
  }
  for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
  stagelight_parallel_end(tasks);

  stagelight_run_stage(run, STAGELIGHT_FREEING);
  free(image);
  stagelight_account(run, FILL, -bytes);
  stagelight_end(run, false);
}

int main(void) {
  stagelight_pipeline *pipeline;
  if (stagelight_pipeline_create("smooth", 0, FUNCS, 3, COUNTS, 1, &pipeline) != STAGELIGHT_OK) return 1;
  for (int i = 0; i < RUNS; i++) run_once(pipeline);
  stagelight_pipeline_destroy(pipeline);

  stagelight_pipeline_stats *first;
  stagelight_snapshot(&first);
  for (const stagelight_pipeline_stats *stats = first; stats; stats = stats->next) {
    printf("%s: %llu runs, peak %llu bytes\n", stats->name, (unsigned long long)stats->runs,
           (unsigned long long)stats->memory_peak);
  }
  stagelight_snapshot_free(first);
  return 0;
}
