import type { StepResult } from './types.js';

/** A step's result as the gateway and the command line give it, but for its own picture. */
export function stepAsJson({ image: _image, results, elapsedMs, ...rest }: StepResult): Record<string, unknown> {
  return {
    ...rest,
    results: results.map((result) =>
      result && 'image' in result ? { ...result, image: result.image.toString('base64') } : result,
    ),
    elapsed_ms: Math.round(elapsedMs),
  };
}
