import type { CallOptions } from '../../host/progress.js';
import { freeUnused } from '../../overlays/collect.js';
import type { Context } from '../../overlays/context.js';
import { blueprintOf } from '../../overlays/goldens.js';
import type { Assignment } from '../../overlays/kubernetes/assignment.js';
import { trimSnapshotCache } from '../../overlays/snapshots/cache.js';
import type { Golden } from '../../registry/golden.js';
import type { Task } from '../../tasks/task.js';
import type { PodTasks } from './calls.js';
import { evictOldTasks } from './node-cache.js';
import type { WorkerVm } from './worker-vm.js';

/** Prepared states lie in the node's store, so only its first pod of a task runs the setup. Their code loads on first use. */
export function workerTasks(
  context: Context,
  golden: Golden,
  assignment: Assignment,
  vm: WorkerVm,
  log: CallOptions,
): PodTasks {
  let task: Task | undefined;
  return {
    get current() {
      return vm.spec.task?.id;
    },
    async enter(packed, signal) {
      const [{ unpackTask }, { preparing }] = await Promise.all([
        import('../../tasks/packed.js'),
        import('../../tasks/prepare.js'),
      ]);
      const next = await unpackTask(context.host.paths, packed);
      const options = await preparing(context, next, { ...log, signal })(golden, assignment);
      await vm.reset((await blueprintOf(context, golden, { ...assignment, options })).spec);
      task = next;
      await trimSnapshotCache(context);
      await evictOldTasks(context);
    },
    async score(signal) {
      const [{ checkHasScore, withNotes }, { scoreMachine }] = await Promise.all([
        import('../../tasks/scoring/judge.js'),
        import('../../tasks/scoring/machines.js'),
      ]);
      const [{ folder }, driver] = await Promise.all([vm.current(), context.drivers.forPlatform(golden.platform)]);
      const [acted, scored] = [{ golden, driver, spec: vm.spec, folder }, checkHasScore('of this pod', task)];
      // A node has no service that would empty its trash.
      return withNotes({ signal }, (call) => scoreMachine(context, acted, scored, call)).finally(() =>
        freeUnused(context),
      );
    },
  };
}
