import { GiltError } from '../host/errors.js';

/** Lines and columns count from 1. `message` starts with the key's path when there is one. */
export interface Mistake {
  file: string;
  line: number;
  column: number;
  message: string;
}

export class RecipeError extends GiltError {
  override name = 'RecipeError';
  readonly mistakes: Mistake[];

  constructor(mistakes: Mistake[]) {
    const lines = mistakes.map(({ file, line, column, message }) => `${file}:${line}:${column}: ${message}`);
    super('bad-recipe', lines.join('\n'));
    this.mistakes = mistakes;
  }
}

const MAX_QUOTED_LENGTH = 80;

/** A value for a message: on one line, short, and with invisible characters spelt out. */
export function quote(text: string): string {
  const shown = text.length > MAX_QUOTED_LENGTH ? `${text.slice(0, MAX_QUOTED_LENGTH)}…` : text;
  return JSON.stringify(shown).replace(
    /(?! )[\p{Z}\p{Cc}\p{Cf}]/gu,
    (character) => `\\u${character.codePointAt(0)?.toString(16).padStart(4, '0')}`,
  );
}
