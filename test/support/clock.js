// Runs the scheduler with a fake clock, which advances only when the scheduler sleeps.
export const MINUTE = 60_000;
export const HOUR = 60 * MINUTE;

/**
 * Runs the schedule of `project` from `startTime`, and returns its events. `afterRun(runCount, clock)` is called at the
 * first sleep after each run, and stops the scheduler by returning true. It may set `clock.time`.
 */
export async function runSchedule(project, startTime, afterRun, { onSleep, onEvent, ...options } = {}) {
  const controller = new AbortController();
  const events = [];
  let [runCount, reportedRunCount] = [0, 0];
  const clock = {
    time: Date.parse(startTime),
    now: () => clock.time,
    async sleep(ms) {
      if (runCount > reportedRunCount) {
        reportedRunCount = runCount;
        if (await afterRun(runCount, clock)) return controller.abort();
      }
      clock.time += onSleep?.(ms, clock) ?? ms;
    },
  };
  const handleEvent = (event) => {
    if (event.event === "running") runCount++;
    if (onEvent) onEvent(event, clock);
    else events.push(event);
  };
  await project.schedule({ ...options, clock, signal: controller.signal, onEvent: handleEvent });
  return events;
}

export const filterEvents = (events, kind) => events.filter(({ event }) => event === kind);

/** Lists the start time of each run, without the year and the milliseconds. */
export const listRunStarts = (events) => filterEvents(events, "running").map(({ time }) => time.slice(5, 19));
