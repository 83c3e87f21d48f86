import type { Build } from '../../builders/build.js';
import type { Plan } from '../../builders/plan.js';
import { StepCache } from '../../builders/step-cache.js';
import { type Executor, runSteps } from '../../builders/step-runner.js';
import { type CallOptions, inStep } from '../../host/progress.js';
import type { Machine } from '../../machine/machine.js';
import type { HashedFile } from '../../registry/digest.js';
import type { LumeDriver } from './driver.js';
import { machineOf } from './guest.js';
import type { Vm } from './vm.js';

/** A bundle has no layers: keeping a step's result would take a shutdown, a pass over the whole disk and a boot. */
class NoStepsKept extends StepCache {
  override step(
    title: string,
    _inputs: unknown,
    call: CallOptions,
    make: () => Promise<HashedFile>,
  ): Promise<HashedFile> {
    return inStep(title, call, make);
  }
}

/** Runs all of a plan's operations in one machine, whose disk then holds their result. */
export async function runPlan(plan: Plan, driver: LumeDriver, vm: Vm, build: Build): Promise<void> {
  const { signal, host, cache } = build;
  const machine = machineOf(vm, plan.settings);
  // No step makes a file, so each hands the runner the base's again.
  const run = async (stack: HashedFile[], work: (machine: Machine) => Promise<void>): Promise<HashedFile> => {
    await work(machine);
    return stack[0] as HashedFile;
  };
  const executor: Executor = {
    format: 'lume-1',
    run,
    inspect: (_stack, work) => work(machine),
    add: (stack, { files, user, timeoutMs }) =>
      run(stack, () => machine.system.putFiles(machine, files, user, { timeoutMs, signal })),
    reboot: (stack, timeoutMs) => run(stack, () => driver.restart(vm, timeoutMs, signal)),
  };
  const uncached = new NoStepsKept(host.paths, { reusesSteps: false, reusesChoices: cache.reusesChoices });
  await runSteps(executor, plan.base.files, [...plan.operations, plan.runtime], { ...build, cache: uncached });
}
