export interface FileChange {
  path: string;
  change: 'added' | 'removed' | 'changed';
  /** For a changed file, which of `type`, `content`, `mode` and `owner`. */
  what?: string[];
}

export interface PackageChange {
  name: string;
  change: 'added' | 'removed' | 'changed';
  from?: string;
  to?: string;
}

export interface Differences {
  files: FileChange[];
  packages: PackageChange[];
}
