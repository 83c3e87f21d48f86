import { beforeEach } from 'vitest';

// A GiltError's `output` holds the guest's last lines, which the usual reporter leaves out.
beforeEach(({ onTestFailed }) => {
  onTestFailed(({ task }) => {
    for (const error of task.result.errors ?? []) if (error.output) error.message += `\n${error.output}`;
  });
});
