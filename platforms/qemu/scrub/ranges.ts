/** From `start` up to but not including `end`. */
export interface Range {
  start: number;
  end: number;
}

/** The parts of `range` that lie in `ranges`, which are sorted and do not overlap. */
export function overlap(ranges: Range[], { start, end }: Range): Range[] {
  let [low, high] = [0, ranges.length];
  while (low < high) {
    const middle = (low + high) >>> 1;
    if ((ranges[middle] as Range).end <= start) low = middle + 1;
    else high = middle;
  }
  const parts: Range[] = [];
  for (let other = ranges[low]; other && other.start < end && start < end; other = ranges[++low])
    parts.push({ start: Math.max(start, other.start), end: Math.min(end, other.end) });
  return parts;
}

/** The runs of indexes below `count` for which `holds` is true. */
export function runsOf(count: number, holds: (index: number) => boolean): Range[] {
  const runs: Range[] = [];
  for (let index = 0; index < count; index++) {
    if (!holds(index)) continue;
    const last = runs.at(-1);
    if (last?.end === index) last.end++;
    else runs.push({ start: index, end: index + 1 });
  }
  return runs;
}

export function* piecesOf({ start, end }: Range, length: number): Iterable<Range> {
  for (let at = start; at < end; at += length) yield { start: at, end: Math.min(at + length, end) };
}
