/** Columns padded to their widest cell. */
export function table(rows: string[][]): string {
  const widths =
    rows[0]?.map((_, column) => rows.reduce((widest, row) => Math.max(widest, oneLine(row[column]).length), 0)) ?? [];
  return rows
    .map((row) =>
      row
        .map((cell, column) => oneLine(cell).padEnd(widths[column] ?? 0))
        .join('  ')
        .trimEnd(),
    )
    .join('\n');
}

/** A row for each item. `headings` has one word for each column. */
export function listing<T>(headings: string, items: T[], rowOf: (item: T, index: number) => string[]): string {
  return table([headings.split(' '), ...items.map(rowOf)]);
}

/** One line for each field that has a value. */
export function fields(values: Record<string, string | undefined>): string {
  return table(Object.entries(values).flatMap(([label, value]) => (value ? [[`${label}:`, value]] : [])));
}

export function localTime(iso: string): string {
  const date = new Date(iso);
  return new Date(date.getTime() - date.getTimezoneOffset() * 60_000).toISOString().slice(0, 16).replace('T', ' ');
}

export function shortDigest(digest: string): string {
  return digest.slice('sha256:'.length, 'sha256:'.length + 12);
}

function oneLine(cell = ''): string {
  return visible(cell).replace(/\s*\n\s*/g, ' ');
}

/** Guests and images choose much of what gilt prints, so a terminal must show their control characters and not obey them. */
export function visible(text: string): string {
  return text.replace(/\r\n/g, '\n').replace(/[^\P{Cc}\n\t]/gu, (character) => `\\x${hexCode(character, 2)}`);
}

/** JSON leaves these control characters as they are. */
export function visibleJson(value: unknown): string {
  return JSON.stringify(value, null, 2).replace(/[\x7f-\x9f]/g, (character) => `\\u${hexCode(character, 4)}`);
}

function hexCode(character: string, digits: number): string {
  return character.charCodeAt(0).toString(16).padStart(digits, '0');
}
