// The part of the server-side Glide API that the scripts in this folder use.

declare const gs: {
  print(message: string): void;
  getUserID(): string;
  hasRole(role: string): boolean;
};

declare class GlideRecord {
  constructor(table: string);
  get(sysId: string): boolean;
  addQuery(field: string, value: string): void;
  query(): void;
  next(): boolean;
  newRecord(): void;
  setWorkflow(runRules: boolean): void;
  getValue(field: string): string | null;
  getDisplayValue(field: string): string;
  getElement(field: string): { canRead(): boolean; canWrite(): boolean };
  isValidField(field: string): boolean;
  canRead(): boolean;
  canWrite(): boolean;
  canCreate(): boolean;
  canDelete(): boolean;
}

declare const GlideFilter: { checkRecord(record: GlideRecord, query: string): boolean };

declare class GlideImpersonate {
  /** Returns the sys_id of the user before. */
  impersonate(sysId: string): string;
}

declare class GlideScopedEvaluator {
  putVariable(name: string, value: unknown): void;
  getVariable(name: string): unknown;
  evaluateScript(record: GlideRecord, field: string): unknown;
}

declare class GlideUpdateManager2 {
  loadXML(document: string): void;
}

declare class GlideAction {}

declare class GlidePreviewProblemAction {
  constructor(action: GlideAction, problem: GlideRecord);
  ignoreProblem(): void;
  skipUpdate(): void;
}

declare namespace sn_atf {
  class ExecuteUserTest {
    setTestRecordSysId(sysId: string): void;
    start(): string;
  }
}
