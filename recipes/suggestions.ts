import { distance } from 'fastest-levenshtein';

/** The candidate that `word` is most likely a misspelling of, if any is near enough. */
export function closestTo(word: string, candidates: Iterable<string>): string | undefined {
  let best: { candidate: string; edits: number } | undefined;
  const typed = word.toLowerCase();
  for (const candidate of candidates) {
    const known = candidate.toLowerCase();
    const edits = distance(typed, known);
    if (edits < (best?.edits ?? Infinity) && resembles(typed, known, edits)) best = { candidate, edits };
  }
  return best?.candidate;
}

/** The end of a message about an unknown `word`: the likely one, or else all of them. */
export function suggest(word: string, candidates: readonly string[], plural: string): string {
  const meant = closestTo(word, candidates);
  if (meant) return `did you mean "${meant}"?`;
  return candidates.length > 0 ? `the ${plural} are ${candidates.join(', ')}` : `there are no ${plural}`;
}

function resembles(typed: string, known: string, edits: number): boolean {
  if (edits <= Math.max(1, Math.floor(known.length / 3))) return true;
  // Two swapped letters count as two edits, which is too many for a short word.
  if (edits === 2 && [...typed].sort().join('') === [...known].sort().join('')) return true;
  const [shorter, longer] = typed.length < known.length ? [typed, known] : [known, typed];
  return shorter.length >= 3 && (longer.startsWith(shorter) || longer.endsWith(shorter));
}
