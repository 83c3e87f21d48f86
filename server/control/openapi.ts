import { z } from 'zod';
import { formatSize } from '../../host/units.js';
import { ROUTES, type Route } from './routes.js';
import { PROBLEM } from './schemas.js';

export const MAX_BODY_BYTES: number = 64 * 1024;

/** The control API in OpenAPI 3.1, from the table that also serves it. */
export function describeApi(): object {
  const paths: Record<string, object> = {};
  for (const route of ROUTES) paths[route.path] = { ...paths[route.path], [route.method]: operationOf(route) };
  const description = `Starts, resets and removes overlays. A body is JSON, of at most ${formatSize(MAX_BODY_BYTES)}.`;
  const retryAfter = { description: 'With 503: the seconds to wait', schema: { type: 'integer' } };
  return {
    openapi: '3.1.0',
    info: { title: 'gilt control API', version: '1', description },
    servers: [{ url: '.', description: 'The address that `gilt serve` prints, with or without its token' }],
    security: [{ token: [] }],
    paths,
    components: {
      securitySchemes: { token: { type: 'http', scheme: 'bearer' } },
      responses: {
        Problem: {
          description:
            '400 bad input, 401 no token, 403 wrong Host or Origin, 404 not found, 409 conflict or a dead machine, ' +
            '413 body too large, 422 not possible for this image, 500 failure, 503 short of memory, 504 timeout',
          headers: { 'Retry-After': retryAfter },
          content: asJson(PROBLEM),
        },
      },
    },
  };
}

function operationOf({ name, method, path, summary, input, status, reply }: Route): object {
  const inPath = [...path.matchAll(/\{(\w+)\}/g)].map(([, parameter]) => ({
    name: parameter,
    in: 'path',
    required: true,
    schema: { type: 'string' },
  }));
  const query = method === 'get' && input ? (jsonSchema(input).properties ?? {}) : {};
  const inQuery = Object.entries(query).map(([parameter, schema]) => ({ name: parameter, in: 'query', schema }));
  const body = method === 'get' ? undefined : input;
  const content = reply === 'picture' ? { 'image/png': {}, 'image/jpeg': {} } : asJson(reply);
  return {
    operationId: name,
    summary,
    parameters: [...inPath, ...inQuery],
    requestBody: body && { required: !body.safeParse({}).success, content: asJson(body) },
    responses: {
      [status ?? 200]: { description: 'Done', content },
      default: { $ref: '#/components/responses/Problem' },
    },
  };
}

function asJson(schema: z.ZodType): object {
  return { 'application/json': { schema: jsonSchema(schema) } };
}

function jsonSchema(schema: z.ZodType): z.core.JSONSchema.BaseSchema {
  const { $schema: _dialect, ...described } = z.toJSONSchema(schema, { io: 'input' });
  return described;
}
