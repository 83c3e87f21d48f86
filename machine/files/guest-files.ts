import { GiltError, hasCode } from '../../host/errors.js';
import { formatSize } from '../../host/units.js';
import type { ExecOptions } from '../exec.js';
import { MAX_VERB_BYTES, type VerbRunner } from '../verb-runner.js';

/** Single files of a guest, as its user sees them. A relative path is in that user's home. */
export class GuestFiles {
  readonly #verbs: VerbRunner;

  constructor(verbs: VerbRunner) {
    this.#verbs = verbs;
  }

  async is(kind: 'file' | 'folder', path: string): Promise<boolean> {
    return !!(await this.#verbs.line(`is-${kind}`, path));
  }

  async list(path: string): Promise<string[]> {
    return `${await this.#verbs.read('list', [path])}`.split('\0').filter(Boolean).sort();
  }

  async size(path: string): Promise<number> {
    return Number(await this.#verbs.line('size', path));
  }

  /** `otherwise` says what the caller can do about a file that is too large. */
  read(path: string, otherwise: string, offset = 0, length?: number): Promise<Buffer> {
    return this.#verbs.read('read', [path, offset, length ?? '']).catch((error) => {
      if (!hasCode(error, 'too-large')) throw error;
      throw new GiltError('too-large', `${path} is over ${formatSize(MAX_VERB_BYTES)}. ${otherwise}`);
    });
  }

  async write(path: string, content: ExecOptions['stdin'], { append = false } = {}): Promise<void> {
    await this.#verbs.read(append ? 'append' : 'write', [path], content);
  }

  async makeFolder(path: string): Promise<void> {
    await this.#verbs.read('make-folder', [path]);
  }

  async delete(kind: 'file' | 'folder', path: string): Promise<void> {
    await this.#verbs.read(`delete-${kind}`, [path]);
  }
}
