import { closeSync, existsSync, fstatSync, openSync, rmSync } from 'node:fs';
import { type Deadline, poll } from './waiting.js';

/**
 * Takes an exclusive kernel lock on `file`, or returns nothing when it is held. The kernel frees it when the
 * process dies. Releasing it deletes the file, so locks leave nothing behind.
 */
export async function tryLock(file: string): Promise<Disposable | undefined> {
  // A native addon, which commands that only read should not pay for.
  const { default: native } = await import('fs-native-extensions');
  for (;;) {
    const fd = openSync(file, 'a');
    if (!native.tryLock(fd)) {
      closeSync(fd);
      return undefined;
    }
    if (fstatSync(fd).nlink > 0) return heldLock(fd, file);
    // The last holder deleted the file between our open and our lock.
    closeSync(fd);
  }
}

export function lock(file: string, deadline: Deadline): Promise<Disposable> {
  return poll(deadline, () => tryLock(file));
}

export async function isLocked(file: string): Promise<boolean> {
  if (!existsSync(file)) return false;
  using free = await tryLock(file);
  return !free;
}

/** A lock that many may share. Its file stays, since no holder knows whether it is the last. */
export async function trySharedLock(file: string, { exclusive = false } = {}): Promise<Disposable | undefined> {
  const { default: native } = await import('fs-native-extensions');
  const fd = openSync(file, 'a+');
  if (native.tryLock(fd, { shared: !exclusive })) return heldLock(fd);
  closeSync(fd);
  return undefined;
}

function heldLock(fd: number, fileToDelete?: string): Disposable {
  let held = true;
  return {
    [Symbol.dispose](): void {
      if (!held) return;
      held = false;
      if (fileToDelete) rmSync(fileToDelete, { force: true });
      closeSync(fd);
    },
  };
}
