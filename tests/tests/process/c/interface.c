// Every function of the C library, rightly and wrongly. It is both C and C++.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "stagelight.h"

#define CHECK(holds) \
  if (!(holds)) fprintf(stderr, "line %d: %s\n", __LINE__, #holds), exit(1)
#define OK(call) CHECK((call) == STAGELIGHT_OK)
#define INVALID(call) CHECK((call) == STAGELIGHT_INVALID_VALUE)

static bool file_has(const char *path, const char *text) {
  static char contents[1 << 16];
  FILE *file = fopen(path, "r");
  CHECK(file);
  contents[fread(contents, 1, sizeof contents - 1, file)] = 0;
  fclose(file);
  return strstr(contents, text) != NULL;
}

static void pipelines(void) {
  stagelight_func funcs[2] = {{"outer", STAGELIGHT_ROOT, 0, "f32", "x", "by hand", "heap", "input"},
                              {"inner", 1, 64, NULL, NULL, NULL, NULL, NULL}};
  stagelight_count counts[1] = {{0, 1, "points", 8}};
  stagelight_pipeline *pipeline;
  INVALID(stagelight_pipeline_create("c", 0, funcs, 2, NULL, 0, &pipeline));
  funcs[1].parent = 0;
  INVALID(stagelight_pipeline_create("c", 0, funcs, 2, counts, 1, &pipeline));
  counts[0].counter = "points_computed";
  INVALID(stagelight_pipeline_create(NULL, 0, funcs, 2, counts, 1, &pipeline));
  INVALID(stagelight_pipeline_create("c", 0, NULL, 2, counts, 1, &pipeline));
  INVALID(stagelight_pipeline_create("c", 0, funcs, 2, counts, 1, NULL));
  OK(stagelight_pipeline_create("c", 0, funcs, 2, counts, 1, &pipeline));
  OK(stagelight_pipeline_compiled(pipeline, 1234));

  uint32_t token;
  INVALID(stagelight_pipeline_token(pipeline, 2, &token));
  OK(stagelight_pipeline_token(pipeline, 1, &token));
  for (int round = 0; round < 4; round++) {
    OK(stagelight_enable(round != 0));
    CHECK(stagelight_is_enabled() == (round != 0));
    stagelight_worker *run, *task;
    stagelight_tasks *tasks;
    INVALID(stagelight_run_begin(NULL, &run));
    OK(stagelight_run_begin(pipeline, &run));
    INVALID(stagelight_run_stage(run, -5));
    OK(stagelight_run_stage(run, 0));
    OK(stagelight_run_tag(run, "tagged"));
    INVALID(stagelight_run_size(NULL, 1));
    OK(stagelight_run_size(run, 4711));
    stagelight_enter(run, 1);
    CHECK((*run->slot & INT32_MAX) == token && (run->tallies != NULL) == (round != 0));
    OK(stagelight_parallel_begin(run, &tasks));
    INVALID(stagelight_task_begin(tasks, 7, &task));
    OK(stagelight_task_begin(tasks, 1, &task));
    INVALID(stagelight_run_stage(task, 0));
    INVALID(stagelight_account(task, STAGELIGHT_WAITING, 1));
    OK(stagelight_account(task, 1, (int64_t)5 << 30));
    if (task->tallies) task->tallies[0] += 10;
    OK(stagelight_end(task, false));
    OK(stagelight_parallel_end(tasks));
    CHECK((*run->slot & INT32_MAX) == token);
    OK(stagelight_end(run, round == 3));
  }
  INVALID(stagelight_end(NULL, false));
  OK(stagelight_pipeline_destroy(pipeline));

  stagelight_pipeline_stats *stats;
  OK(stagelight_snapshot(&stats));
  CHECK(!stats->next && stats->runs == 2 && stats->failed_runs == 1 && stats->num_allocs == 2);
  CHECK(stats->memory_peak == (uint64_t)5 << 30 && stats->first_func_id + 1 == token && stats->num_funcs == 6);
  CHECK(!strcmp(stats->funcs[1].name, "inner") && stats->funcs[1].parent == 0 && stats->funcs[1].stack_peak == 64);
  uint64_t time = 0;
  for (size_t i = 0; i < stats->num_funcs; i++) time += stats->funcs[i].time;
  CHECK(time == stats->time && !stats->funcs[2].is_func);
  CHECK(stats->failed_time > 0 && stats->unfinished_runs == 0 && stats->unfinished_time == 0);
  // No thread works in the row of waiting.
  CHECK(stats->func_causes[4].cpu_time == STAGELIGHT_UNKNOWN);
  stagelight_snapshot_free(stats);
}

static void spans_and_files(void) {
  const stagelight_label *label;
  stagelight_span span;
  OK(stagelight_keep_timeline(true));
  INVALID(stagelight_label_get(NULL, NULL, &label));
  OK(stagelight_label_get("decode", NULL, &label));
  INVALID(stagelight_span_begin(NULL, &span));
  OK(stagelight_span_end(&span));
  OK(stagelight_span_begin(label, &span));
  OK(stagelight_span_measure(&span, "size", 12, "kB"));
  OK(stagelight_span_end(&span));
  OK(stagelight_span_end(&span));
  OK(stagelight_name_code(&span, 1, "unmapped"));

  CHECK(stagelight_save("missing/profile.json") == STAGELIGHT_IO_ERROR);
  OK(stagelight_save("profile.json"));
  OK(stagelight_report("report.txt"));
  CHECK(file_has("profile.json", "\"points_computed\":160") && file_has("profile.json", "by hand"));
  CHECK(file_has("profile.json", "\"size\":4711"));
  CHECK(file_has("profile.json", "tagged") && file_has("report.txt", "decode") && file_has("report.txt", "kB"));
  OK(stagelight_reset());
  OK(stagelight_report("report.txt"));
  CHECK(file_has("report.txt", "nothing was profiled"));
}

static int32_t job(void *status) { return *(int32_t *)status; }

static void queues(void) {
  int32_t good = 0, bad = 1;
  stagelight_queue *queue, *plain;
  stagelight_event gate, held, failed, dependent, untimed;
  uint64_t times[5];
  size_t size = 0;
  OK(stagelight_queue_create(true, &queue));
  OK(stagelight_queue_create(false, &plain));
  OK(stagelight_user_event_create(&gate));
  OK(stagelight_enqueue(queue, "held", job, &good, &gate, 1, &held));
  OK(stagelight_enqueue(queue, "failed", job, &bad, NULL, 0, &failed));
  OK(stagelight_enqueue(plain, "dependent", job, &good, &failed, 1, &dependent));
  OK(stagelight_enqueue(plain, "untimed", job, &good, NULL, 0, &untimed));
  OK(stagelight_enqueue(plain, "no event", job, &good, NULL, 0, NULL));
  INVALID(stagelight_enqueue(queue, "no job", NULL, NULL, NULL, 0, NULL));
  CHECK(stagelight_event_time(held, STAGELIGHT_TIME_END, 8, times, NULL) == STAGELIGHT_NOT_AVAILABLE);
  CHECK(stagelight_user_event_end(held, false) == STAGELIGHT_INVALID_EVENT);
  OK(stagelight_user_event_end(gate, false));
  CHECK(stagelight_event_wait(dependent) == STAGELIGHT_JOB_FAILED);
  OK(stagelight_queue_finish(plain));
  OK(stagelight_queue_destroy(plain));
  OK(stagelight_queue_destroy(queue));

  for (uint32_t which = STAGELIGHT_TIME_QUEUED; which <= STAGELIGHT_TIME_COMPLETE; which++) {
    OK(stagelight_event_time(held, which, sizeof times[0], &times[which], NULL));
    CHECK(which == 0 || times[which - 1] <= times[which]);
  }
  OK(stagelight_event_time(held, STAGELIGHT_TIME_END, 0, NULL, &size));
  CHECK(size == 8 && times[0] < times[4] && stagelight_clock_resolution() > 0);
  INVALID(stagelight_event_time(held, STAGELIGHT_TIME_END, 4, times, NULL));
  INVALID(stagelight_event_time(held, 5, 8, times, NULL));
  stagelight_event without_times[] = {gate, failed, dependent, untimed};
  for (int i = 0; i < 4; i++) {
    CHECK(stagelight_event_time(without_times[i], STAGELIGHT_TIME_END, 8, times, NULL) == STAGELIGHT_NOT_AVAILABLE);
    OK(stagelight_event_release(without_times[i]));
    CHECK(stagelight_event_wait(without_times[i]) == STAGELIGHT_INVALID_EVENT);
  }

  size_t events = 1;
  while (stagelight_user_event_create(&gate) == STAGELIGHT_OK) events++;
  CHECK(events == STAGELIGHT_MAX_EVENTS && stagelight_user_event_create(&gate) == STAGELIGHT_OUT_OF_RESOURCES);
}

int main(void) {
  pipelines();
  spans_and_files();
  queues();
  return 0;
}
