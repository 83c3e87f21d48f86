// The program inside images: `standalone` serves its own container, and `worker` runs a VM in a pod.
import { abortOnInterrupt, EXIT_FAILURE, printError } from './exit.js';
import { plainProgress } from './progress.js';

const call = { onProgress: plainProgress, signal: abortOnInterrupt() };
try {
  if (process.argv[2] === 'worker') await (await import('../server/pod/worker.js')).serveWorker(process.env, call);
  else await (await import('../server/pod/standalone.js')).serveStandalone(process.env, call);
} catch (error) {
  if (!call.signal.aborted) printError(error, false);
  process.exitCode = call.signal.aborted ? 0 : EXIT_FAILURE;
}
// Commands that clients started may still run.
process.exit();
