// The Glide API as scripts see it. All that touches the instance goes through `host`, which is host.rs.
(() => {
  /** @typedef {{table: string, values: Record<string, string>}} Stored */
  /** @typedef {{name: string, label: string, lineage: string[], fields: Record<string, string>}} Table */

  const world = /** @type {Record<string, any>} */ (globalThis);
  const { __host: native, Proxy } = world;
  delete world.__host;

  /** @type {(operation: string, ...values: unknown[]) => any} */
  const host = (operation, ...values) => {
    const reply = JSON.parse(native(operation, JSON.stringify(values)));
    if (reply.error) throw new Error(reply.error);
    return reply.value;
  };
  /** @type {{name: string, modern: boolean}} */
  const scope = host("scope");
  /** @param {unknown} value */
  const text = (value) => (value === null || value === undefined ? "" : String(value));
  /** @param {string} name */
  const globalOnly = (name) => {
    if (scope.name !== "global") throw new Error(`${name} is not allowed in scoped applications`);
  };
  /** @param {string[]} items */
  const javaList = (items) => ({
    size: () => items.length,
    get: (/** @type {number} */ index) => items[index],
    contains: (/** @type {string} */ item) => items.indexOf(item) >= 0,
    toString: () => `[${items.join(", ")}]`,
  });

  /**
   * A field is a live object that follows its record's cursor. It is no string, and as JSON it is `{}`.
   * @param {Cursor} cursor
   * @param {string} field
   */
  function element(cursor, field) {
    const value = () => cursor._row.values[field] ?? "";
    const target = () => {
      const table = host("target", cursor._table?.name, field);
      const record = table && new world.GlideRecord(table);
      record?.get(value());
      return record;
    };
    /** @type {Record<string | symbol, unknown>} */
    const members = {
      toString: value,
      valueOf: () => (cursor._table?.fields[field] === "boolean" ? value() === "true" : value()),
      nil: () => value() === "",
      getName: () => field,
      getValue: () => cursor.getValue(field),
      getDisplayValue: () => cursor.getDisplayValue(field),
      setDisplayValue: (/** @type {unknown} */ shown) => cursor._set(field, shown, true),
      getRefRecord: target,
      canRead: () => host("can", "read", cursor._row, field),
      canWrite: () => host("can", "write", cursor._row, field),
      canCreate: () => host("can", "create", cursor._row, field),
    };
    /** @type {(_: object, name: string | symbol) => unknown} */
    const get = (_, name) => members[name] ?? (typeof name === "string" ? target()?.[name] : undefined);
    return new Proxy({}, { get });
  }

  class Cursor {
    /**
     * @param {string} table
     * @param {boolean} secure
     */
    constructor(table, secure) {
      /** @type {Table | null} */
      this._table = host("table", text(table));
      this._secure = secure;
      /** @type {string[]} */
      this._terms = [];
      /** @type {Stored[]} */
      this._rows = [];
      /** @type {Stored} */
      this._row = { table: text(table), values: {} };
      /** @type {Record<string, string>} */
      this._changes = {};
      this._next = 0;
      this._limit = 0;
      this._rules = true;
    }
    /** @type {(field: string, value: unknown, shown: boolean) => void} */
    _set(field, value, shown) {
      const stored = host("stored", this._row.table, field, text(value), shown);
      if (stored !== null) this._row.values[field] = this._changes[field] = stored;
    }
    /** @param {Stored | null} saved */
    _saved(saved) {
      this._changes = {};
      this._row = saved ?? this._row;
      return saved && this.getUniqueValue();
    }
    isValid() {
      return this._table !== null;
    }
    isValidRecord() {
      return "sys_created_on" in this._row.values;
    }
    isNewRecord() {
      return !this.isValidRecord();
    }
    /** @param {string} field */
    isValidField(field) {
      return this._table !== null && Object.prototype.hasOwnProperty.call(this._table.fields, field);
    }
    /** @param {unknown[]} parts */
    addQuery(...parts) {
      /** @param {unknown[]} parts */
      const term = ([field, ...rest]) => {
        const [operator, value] = rest.length === 1 ? ["=", rest[0]] : rest;
        const spelt = text(operator).replace("DOES NOT CONTAIN", "NOT LIKE");
        return text(field) + spelt + text(value).replace(/\^/g, "^^");
      };
      const index = this._terms.push(term(parts)) - 1;
      const condition = {
        addOrCondition: (/** @type {unknown[]} */ ...more) => {
          this._terms[index] += `^OR${term(more)}`;
          return condition;
        },
      };
      return condition;
    }
    /** @param {string} query */
    addEncodedQuery(query) {
      this._terms.push(text(query));
    }
    addActiveQuery() {
      return this.addQuery("active", true);
    }
    /** @param {string} field */
    addNullQuery(field) {
      return this.addQuery(`${field}ISEMPTY`);
    }
    /** @param {string} field */
    addNotNullQuery(field) {
      return this.addQuery(`${field}ISNOTEMPTY`);
    }
    /** @param {string} field */
    orderBy(field) {
      this._terms.push(`ORDERBY${field}`);
    }
    /** @param {string} field */
    orderByDesc(field) {
      this._terms.push(`ORDERBYDESC${field}`);
    }
    /** @param {number} limit */
    setLimit(limit) {
      this._limit = Number(limit);
    }
    /** @param {boolean} on */
    setWorkflow(on) {
      this._rules = Boolean(on);
    }
    getEncodedQuery() {
      return this._terms.filter(Boolean).join("^");
    }
    query() {
      this._rows = host("query", this.getTableName(), this.getEncodedQuery(), this._limit, this._secure, this._rules);
      this._next = 0;
    }
    hasNext() {
      return this._next < this._rows.length;
    }
    next() {
      return this.hasNext() && Boolean(this._saved(this._rows[this._next++]));
    }
    /** @param {unknown[]} key */
    get(...key) {
      this._terms = [];
      this.addQuery(...(key.length === 1 ? ["sys_id", key[0]] : key));
      this.query();
      return this.next();
    }
    getRowCount() {
      return this._rows.length;
    }
    /** @param {string} field */
    getValue(field) {
      const value = this._row.values[field] ?? null;
      if (this._table?.fields[field] === "boolean") return value === "true" ? "1" : "0";
      return value || null;
    }
    /** @param {string} [field] */
    getDisplayValue(field) {
      return host("display", this._row, text(field));
    }
    /** @param {string} field */
    getElement(field) {
      return this.isValidField(field) ? element(this, field) : null;
    }
    getUniqueValue() {
      return this.getValue("sys_id");
    }
    getTableName() {
      return this._table?.name ?? this._row.table;
    }
    getRecordClassName() {
      return this._row.table;
    }
    initialize() {
      this._saved({ table: this.getTableName(), values: {} });
    }
    newRecord() {
      this._saved(host("blank", this.getTableName()));
    }
    /** @type {(field: string, value: unknown) => void} */
    setValue(field, value) {
      this._set(field, value, false);
    }
    /** @param {string} id */
    setNewGuidValue(id) {
      this.setValue("sys_id", id);
    }
    insert() {
      return this._saved(host("save", this.getTableName(), "", this._changes, this._secure, this._rules));
    }
    update() {
      if (this.isNewRecord()) return this.insert();
      const [table, id] = [this._row.table, this.getUniqueValue()];
      return this._saved(host("save", table, id, this._changes, this._secure, this._rules));
    }
    deleteRecord() {
      return host("delete", this._row.table, text(this.getUniqueValue()), this._secure);
    }
    deleteMultiple() {
      for (this.query(); this.next();) this.deleteRecord();
    }
    canRead() {
      return host("can", "read", this._row, "");
    }
    canWrite() {
      return host("can", "write", this._row, "");
    }
    canCreate() {
      return host("can", "create", this._row, "");
    }
    canDelete() {
      return host("can", "delete", this._row, "");
    }
  }

  /** Makes a cursor's fields its properties. @param {Cursor} cursor */
  const withFields = (cursor) =>
    new Proxy(cursor, {
      get: (/** @type {any} */ own, /** @type {string} */ name) =>
        name in own ? own[name] : (own.getElement(name) ?? undefined),
      set: (/** @type {any} */ own, /** @type {string} */ name, /** @type {unknown} */ value) => {
        if (own.isValidField(name)) own.setValue(name, value);
        else own[name] = value;
        return true;
      },
    });
  /** @param {string} table */
  world.GlideRecord = function (table) {
    return withFields(new Cursor(table, false));
  };
  /** @param {string} table */
  world.GlideRecordSecure = function (table) {
    return withFields(new Cursor(table, true));
  };

  class Aggregate extends Cursor {
    /** @type {string[]} */
    _keys = [];
    /** @type {Stored[][]} */
    _groups = [];
    /** @type {(kind: string, field?: string) => void} */
    addAggregate(kind, field) {
      if (kind === "COUNT" && field) this.groupBy(field);
    }
    /** @param {string} field */
    groupBy(field) {
      this._keys.push(field);
    }
    query() {
      super.query();
      /** @type {Record<string, Stored[]>} */
      const groups = this._keys.length ? {} : { "[]": [] };
      for (const row of this._rows) (groups[JSON.stringify(this._keys.map((key) => row.values[key]))] ??= []).push(row);
      this._groups = Object.keys(groups)
        .sort()
        .map((key) => groups[key]);
      this._rows = this._groups.map((rows) => rows[0] ?? { table: this.getTableName(), values: { sys_id: "none" } });
    }
    /** @type {(kind: string, field: string) => string} */
    getAggregate(kind, field) {
      const rows = this._groups[this._next - 1];
      const numbers = rows.filter((row) => row.values[field]).map((row) => Number(row.values[field]));
      const sum = numbers.reduce((total, number) => total + number, 0);
      const extremes = { MIN: Math.min(...numbers), MAX: Math.max(...numbers) };
      return text({ COUNT: rows.length, SUM: sum, AVG: sum / numbers.length, ...extremes }[kind]);
    }
  }
  /** @param {string} table */
  world.GlideAggregate = function (table) {
    return withFields(new Aggregate(table, false));
  };

  world.GlideDateTime = class {
    /** @param {unknown} [time] In UTC. */
    constructor(time) {
      this._ms = time === undefined ? Date.now() : Date.parse(`${text(time).replace(" ", "T")}Z`);
    }
    getValue() {
      return new Date(this._ms).toISOString().slice(0, 19).replace("T", " ");
    }
    toString() {
      return this.getValue();
    }
    getNumericValue() {
      return this._ms;
    }
    /** @param {number} seconds */
    addSeconds(seconds) {
      this._ms += seconds * 1000;
    }
  };

  /** @param {number} level */
  const logger =
    (level) =>
    (/** @type {unknown} */ message, /** @type {unknown[]} */ ...values) => {
      const filled = String(message).replace(/\{(\d)\}/g, (gap, index) => text(values[index] ?? gap));
      host("log", level, filled);
    };
  /** @param {string} name */
  const printer = (name) => (/** @type {unknown} */ message) => {
    globalOnly(`Function ${name}`);
    host("log", 0, String(message));
  };
  /** @param {string} role */
  const hasRole = (role) => host("hasRole", text(role));
  const user = {
    getID: () => host("user").id,
    getName: () => host("user").userName,
    getRoles: () => javaList(host("user").roles),
    hasRole,
    getPreference: (/** @type {string} */ name) => host("preference", text(name)),
    savePreference: (/** @type {string} */ name, /** @type {unknown} */ value) => host("prefer", name, text(value)),
  };
  world.gs = {
    info: logger(0),
    warn: logger(1),
    error: logger(2),
    print: printer("print"),
    log: printer("log"),
    nil: (/** @type {unknown} */ value) => text(value) === "",
    getProperty: (/** @type {string} */ name, /** @type {unknown} */ fallback) =>
      host("property", text(name)) || (fallback === undefined ? null : text(fallback)),
    getUser: () => user,
    getUserID: user.getID,
    getUserName: user.getName,
    hasRole,
    isLoggedIn: () => true,
    getCurrentScopeName: () => (scope.name === "global" ? "rhino.global" : scope.name),
    getCurrentApplicationScope: () => host("application"),
    setCurrentApplicationId: (/** @type {string} */ id) => user.savePreference("apps.current_app", id),
  };

  world.Class = {
    create: () =>
      /** @this {{initialize?: Function}} */
      function (/** @type {unknown[]} */ ...values) {
        this.initialize?.(...values);
      },
  };
  /** @param {string} table */
  world.GlideTableHierarchy = function (table) {
    return { getTables: () => host("table", text(table))?.lineage ?? [] };
  };
  world.GlideFilter = {
    checkRecord: (/** @type {Cursor} */ record, /** @type {string} */ query) =>
      host("matches", record._row, text(query)),
  };
  world.GlideImpersonate = function () {
    globalOnly("GlideImpersonate");
    return {
      canImpersonate: (/** @type {string} */ id) => host("canImpersonate", text(id)),
      impersonate: (/** @type {string} */ id) => host("impersonate", text(id)),
      isImpersonating: () => host("user").impersonated,
    };
  };
  world.GlideUpdateSet = function () {
    globalOnly("GlideUpdateSet");
    return { get: () => host("updateSet"), set: (/** @type {string} */ id) => host("chooseSet", text(id)) };
  };
  world.GlideUpdateManager2 = function () {
    globalOnly("GlideUpdateManager2");
    return { loadXML: (/** @type {string} */ document) => host("loadXml", text(document)) };
  };
  world.GlideAction = function () {};
  /** @type {(action: object | null, problem: Cursor) => object} */
  world.GlidePreviewProblemAction = function (action, problem) {
    /** @param {string} status */
    const settle = (status) => () => {
      host("settleProblem", problem.getUniqueValue(), status);
      if (!action) throw new Error("java.lang.NullPointerException");
    };
    return { ignoreProblem: settle("ignored"), skipUpdate: settle("skipped") };
  };
  world.sn_atf = {
    ExecuteUserTest: function () {
      let test = "";
      const runner = {
        setTestRecordSysId: (/** @type {string} */ id) => {
          test = text(id);
          return runner;
        },
        start: () => host("startTest", test),
      };
      return runner;
    },
  };

  /** Runs stored source in the global object, and returns its last value. @param {string} source */
  const evaluate = (source) => (0, eval)(source);
  world.GlideScopedEvaluator = function () {
    /** @type {Record<string, unknown>} */
    const variables = {};
    return {
      putVariable: (/** @type {string} */ name, /** @type {unknown} */ value) => void (variables[name] = value),
      getVariable: (/** @type {string} */ name) => variables[name],
      evaluateScript: (/** @type {Cursor} */ record, /** @type {string} */ field) => {
        const names = Object.keys(variables);
        const before = names.map((name) => world[name]);
        names.forEach((name) => (world[name] = variables[name]));
        try {
          return evaluate(text(record.getValue(field)));
        } finally {
          names.forEach((name, index) => ([variables[name], world[name]] = [world[name], before[index]]));
        }
      },
    };
  };

  // A script include is loaded when its name is first used.
  for (const { name, space, source } of host("includes")) {
    /** @type {unknown} */
    let loaded;
    const get = () => (loaded ??= new Function(`${source}\nreturn ${name};`)());
    Object.defineProperty((world[space] ??= {}), name, { get, configurable: true });
    const set = (/** @type {unknown} */ own) => void (loaded = own);
    if (space === scope.name) Object.defineProperty(world, name, { get, set, configurable: true });
  }

  const current = host("current");
  if (current) (world.current = new world.GlideRecord(current.table))._saved(current);

  if (!scope.modern) {
    for (const name of ["Map", "Set", "WeakMap", "Promise", "Proxy", "Reflect", "Symbol"]) delete world[name];
    for (const name of ["assign", "entries", "fromEntries", "values"]) delete world.Object[name];
    for (const name of ["at", "find", "findIndex", "flat", "flatMap", "includes"]) delete world.Array.prototype[name];
    for (const name of ["at", "padEnd", "padStart", "replaceAll"]) delete world.String.prototype[name];
  }
})();
