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
  return cell.replace(/\s*\n\s*/g, ' ');
}
