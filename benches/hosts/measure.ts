// Timing in turns, and printing table rows.

export type Sample = () => Promise<number>;
/** The most that ours may be: times theirs, or more than theirs. */
export type Target = { times: number } | { plus: number };

export async function timed(work: () => unknown): Promise<number> {
  const start = performance.now();
  await work();
  return performance.now() - start;
}

export function median(values: number[]): number {
  return values.toSorted((a, b) => a - b)[values.length >> 1];
}

/** Each one's median. A different one goes first each round, and a first round only warms caches. */
export async function inTurns(rounds: number, contestants: Sample[]): Promise<number[]> {
  const samples: number[][] = contestants.map(() => []);
  for (let round = 0; round <= rounds; round++) {
    for (let turn = 0; turn < contestants.length; turn++) {
      const which = (round + turn) % contestants.length;
      samples[which].push(await contestants[which]());
    }
  }
  return samples.map((values) => median(values.slice(1)));
}

export function compare(work: string, ours: number, rival: string, theirs: number, target?: Target, unit = "ms"): void {
  const show = (value: number) => `${value.toFixed(Math.abs(value) < 20 ? 2 : 0)} ${unit}`;
  let [result, goal, holds] = [`${(ours / theirs).toFixed(2)}×`, "", true];
  if (target && "times" in target) [goal, holds] = [`≤ ${target.times}×`, ours <= theirs * target.times];
  if (target && "plus" in target) {
    result = `${ours < theirs ? "" : "+"}${show(ours - theirs)}`;
    [goal, holds] = [`≤ +${target.plus} ${unit}`, ours <= theirs + target.plus];
  }
  console.log(
    `| ${work} | ${show(ours)} | ${rival}: ${show(theirs)} | ${result} | ${goal}${holds ? "" : ", **missed**"} |`,
  );
}
