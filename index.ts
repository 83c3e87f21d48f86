export type { CreateOptions, CreateResult, LockOptions, LockResult } from './api/create.js';
export type { Adoption } from './api/cua-bench.js';
export type { DiffOptions } from './api/diff.js';
export type { Check, PlatformInfo } from './api/doctor.js';
export type { ExportFormat, ExportOptions, ExportResult } from './api/export.js';
export { Gilt, type OpenOptions } from './api/gilt.js';
export type { ImageInfo, ImageSummary, Images } from './api/images.js';
export type { ImportOptions, ImportResult } from './api/import.js';
export type { PruneResult, StorePruneOptions } from './api/prune/prune.js';
export type { Pruned, PrunedKind } from './api/prune/sweep.js';
export type { Recipes } from './api/recipes.js';
export type { Registries } from './api/registries.js';
export type { RunInfo, RunOptions } from './api/runs.js';
export type { PullOptions, PullResult, PushOptions, Transfer } from './api/share.js';
export type { Rebuild, VerifyOptions, VerifyResult } from './api/verify.js';
export { type ErrorCode, GiltError } from './host/errors.js';
export type { CallOptions, OnProgress, ProgressEvent } from './host/progress.js';
export type { Network } from './overlays/driver.js';
export type { TransferOptions } from './overlays/files/transfer.js';
export type { KubernetesOptions, Toleration } from './overlays/kubernetes/types.js';
export type { ExecOptions, ExecResult } from './overlays/machine.js';
export type { MachineStatus } from './overlays/transport.js';
export type {
  CommitOptions,
  CommitResult,
  Differences,
  FileChange,
  ForkOptions,
  Overlay,
  OverlayInfo,
  OverlayStatus,
  Overlays,
  PackageChange,
  PoolInfo,
  PoolOptions,
  Pools,
  PortRequest,
  PruneOptions,
  ResetOptions,
  ResetResult,
  ServeOptions,
  SetupOptions,
  SnapshotInfo,
  Snapshots,
  StartOptions,
} from './overlays/types.js';
export type { LockEntry, PackageFile } from './recipes/lock.js';
export { type Mistake, RecipeError } from './recipes/mistakes.js';
export type { Recipe, Step } from './recipes/recipe.js';
export type { GoldenPromise } from './registry/attachments.js';
export type { Digest } from './registry/digest.js';
export type { Recovery } from './registry/local/names.js';
export type { ConnectOptions } from './registry/remote/connection.js';
export type { Display, Hardware, PlatformName, Resources, Settings } from './registry/settings.js';
