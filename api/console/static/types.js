// The API's replies, as far as the console reads them. Only the type checker loads this file.

/** @template T @typedef {{items: T[], nextCursor: string | null}} Page */
/** @typedef {"read" | "write" | "query" | "rebuilds:view" | "rebuilds:approve" | "admin"} Permission */
/** @typedef {{name: string, permissions: Permission[], reader: string, workspace: string, workspaces: string[], version: string}} Token */

/** @typedef {{connection: string, tap: string}} TapName */
/** @typedef {Record<"new" | "changed" | "unchanged" | "stale" | "deleted" | "quarantined", number>} Counts */
/** @typedef {Counts & {load: string, state: string, full: boolean, beganAt: string | null, lastAt: string | null} & Hold} Load */
/** @typedef {{heldBecause?: string, wouldDelete: number, ruling?: string}} Hold */
/** @typedef {{cause: string, critical: boolean, message: string, since: string | null, rebuild?: string}} Problem */
/** @typedef {{state: string, requestedAt: string, seconds: number, records: number, warning?: string, failure?: string}} Sync */
/** @typedef {{stage: string, records: number, seconds: number, done: number}} Lag */

/**
 * @typedef {object} TapStatus
 * @property {string} id
 * @property {string} connection
 * @property {string} tap
 * @property {string} state
 * @property {Problem[]} problems
 * @property {string} topic
 * @property {boolean} [synced]
 * @property {number} shards
 * @property {Lag[] | null} lag
 * @property {string | null} lastCommit
 * @property {number} rows
 * @property {Counts} counts
 * @property {Record<string, number>} quarantine
 * @property {Record<string, number>} undeclared
 * @property {boolean} [filtered]
 * @property {Load[]} heldLoads
 */

/** @typedef {{name: string, type: string, source?: string, fields?: Column[], element?: Column}} Column */
/** @typedef {{column: string, table: string, references: string}} ForeignKey */

/**
 * @typedef {object} Table
 * @property {string} name
 * @property {string[]} mergeKey
 * @property {string | null} ordering
 * @property {string | null} partitionedBy
 * @property {string} [class]
 * @property {string[]} [reasons]
 * @property {Column[]} columns
 * @property {ForeignKey[]} foreignKeys
 */

/** @typedef {{dataKind: string, deletionSemantics: string, shards: number, tables: Table[]}} Plan */
/** @typedef {{table: string, column?: string, certain: boolean, message: string}} Stake */
/** @typedef {{before: Plan, after: Plan, stakes: Stake[]}} Comparison */

/**
 * @typedef {object} Rebuild
 * @property {string} id
 * @property {string} connection
 * @property {string} tap
 * @property {string} state
 * @property {string} cause
 * @property {boolean} replay
 * @property {number} landed
 * @property {number} refused
 * @property {string[]} reasons
 * @property {string} classificationHash
 * @property {string | null} notBefore
 * @property {string | null} supersededById
 * @property {string} [message]
 * @property {number} replayed
 * @property {number} total
 * @property {{table: string, column?: string, lost: number, of: number}[]} losses
 * @property {string} createdAt
 */

/** @typedef {{load: string, partition: number, offset: number, reason: string, message: string, record: string | null, truncated: boolean}} Refused */
/** @typedef {{tableName: string, tap: string | null, rowCount: number}} CatalogTable */
/** @typedef {{tableName: string, columnName: string | null, checkName: string, failingRows: number}} Quality */
/** @typedef {{path?: string, value?: string, message: string}} Reason */
/** @typedef {{key: string, element?: number, load: string, loadedAt: string, reasons: Reason[]}} FailingRow */

/** @typedef {{loads?: unknown[], between?: Date[], offsets?: {partition: number, from: unknown, to: unknown}[], keys?: string[]}} Selector */
/** @typedef {{id: string, state: string, of: string, messages: number, keys: number, loads: number, rebuildId?: string, message?: string, createdAt: string}} Undo */
/** @typedef {Undo & {shared: number, unnamed: number, backlog: number}} UndoReply */

/** @typedef {TapName & {keys: number, messages: number, quarantined: number, rows: Record<string, number>, unmatched?: number[], former?: number[]}} ErasedTap */
/** @typedef {{id?: string, taps: ErasedTap[], notes: string[]}} Erased */
/** @typedef {{keys: number, unmatched?: number[]}} Forgotten */

/**
 * @typedef {object} Erasure
 * @property {string} id
 * @property {string} state
 * @property {string} requestedAt
 * @property {string | null} removedAt
 * @property {string | null} goneAt
 * @property {(TapName & {keys: number, messages: number, listed: number, dropped: number, failure?: string})[]} taps
 * @property {string[]} waiting
 * @property {string[] | null} beyondReach
 */

/** @typedef {Record<string, string | undefined>} Settings */
/** @typedef {{glue?: Settings, rest?: Settings & {url: string}, databasePrefix?: string, connections?: string[], unfiltered?: boolean}} MirrorTarget */
/** @typedef {MirrorTarget & {name: string, state: string, tables: number, behind: number, lagSeconds: number, problem?: string, unattended?: boolean, leftOut?: string[]}} Mirror */
/** @typedef {Record<"at" | "workspace" | "action" | "subject" | "detail" | "who" | "from", string> & {forwardedFor?: string}} AuditEntry */

/** @typedef {{table: string, key: string, snippet: string}} Hit */
/** @typedef {Page<Hit> & {pending?: string[], notices?: string[]}} Hits */

/** @typedef {{title?: string, description?: string, purpose?: string}} Docs */
/** @typedef {Docs & {key: string, columns?: string[]}} Field */
/** @typedef {{table: string, matches: string, from: string}} Join */
/** @typedef {Docs & {name: string, history: boolean, toMain: ForeignKey[], joins: Join[], fields: Field[]}} DescribedTable */

/** @typedef {{id: string, name: string, email: string, accountCount: number}} Person */
/** @typedef {{connection: string, accountId: string, name: string, email: string}} Account */
/** @typedef {{connection: string, accountId: string, otherConnection: string, otherAccountId: string, evidence: string, value: string}} AccountLink */
/** @typedef {Person & {accounts: Account[], links: AccountLink[]}} PersonAccounts */
/** @typedef {{allowed: boolean, level: string, because: string[], missing?: boolean}} Decision */
/** @typedef {{email: string, level: string}} Opener */

export {};
