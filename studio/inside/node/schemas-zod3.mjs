// Zod 3 exports no JSON Schema. What this leaves out, such as a refinement, Zod itself still holds mocks to.

/** @type {Record<string, string>} */
const FORMATS = { email: "email", url: "uri", uuid: "uuid", datetime: "date-time", date: "date" };

/** @param {any} check */
function ofText({ kind, value, regex }) {
  if (kind === "min") return { minLength: value };
  if (kind === "max") return { maxLength: value };
  if (kind === "length") return { minLength: value, maxLength: value };
  if (kind === "regex" && !regex.flags) return { pattern: regex.source };
  return kind in FORMATS ? { format: FORMATS[kind] } : {};
}

/** @param {any} check */
function ofNumber({ kind, value, inclusive }) {
  if (kind === "int") return { type: "integer" };
  if (kind === "min") return { [inclusive ? "minimum" : "exclusiveMinimum"]: value };
  if (kind === "max") return { [inclusive ? "maximum" : "exclusiveMaximum"]: value };
  return kind === "multipleOf" ? { multipleOf: value } : {};
}

/** @param {any} definition @param {(inner: any) => object} convert */
function ofObject(definition, convert) {
  const fields = Object.entries(definition.shape());
  const hasCatchall = definition.catchall._def.typeName !== "ZodNever";
  return {
    type: "object",
    properties: Object.fromEntries(fields.map(([name, field]) => [name, convert(field)])),
    required: fields.filter(([, field]) => !field.isOptional()).map(([name]) => name),
    additionalProperties: hasCatchall
      ? convert(definition.catchall)
      : { strict: false, passthrough: true }[String(definition.unknownKeys)],
  };
}

/** @type {Record<string, (definition: any, convert: (inner: any) => object) => object>} */
const KINDS = {
  ZodString: ({ checks }) => Object.assign({ type: "string" }, ...checks.map(ofText)),
  ZodNumber: ({ checks }) => Object.assign({ type: "number" }, ...checks.map(ofNumber)),
  ZodBoolean: () => ({ type: "boolean" }),
  ZodNull: () => ({ type: "null" }),
  ZodDate: () => ({ type: "string", format: "date-time" }),
  ZodLiteral: ({ value }) => ({ const: value }),
  ZodEnum: ({ values }) => ({ type: "string", enum: values }),
  ZodNativeEnum: ({ values }) => ({ enum: Object.values(values).filter((each) => typeof values[each] !== "number") }),
  ZodObject: ofObject,
  ZodArray: ({ type, minLength, maxLength }, convert) => ({
    type: "array",
    items: convert(type),
    minItems: minLength?.value,
    maxItems: maxLength?.value,
  }),
  ZodTuple: ({ items }, convert) => ({ type: "array", prefixItems: items.map(convert) }),
  ZodRecord: ({ valueType }, convert) => ({ type: "object", additionalProperties: convert(valueType) }),
  ZodUnion: ({ options }, convert) => ({ anyOf: options.map(convert) }),
  ZodDiscriminatedUnion: ({ options }, convert) => ({ anyOf: options.map(convert) }),
  ZodIntersection: ({ left, right }, convert) => ({ allOf: [convert(left), convert(right)] }),
  ZodNullable: ({ innerType }, convert) => ({ anyOf: [convert(innerType), { type: "null" }] }),
  ZodDefault: ({ innerType, defaultValue }, convert) => ({ ...convert(innerType), default: defaultValue() }),
  ZodBranded: ({ type }, convert) => convert(type),
  ZodLazy: ({ getter }, convert) => convert(getter()),
};

/** A schema that holds itself takes anything there. @param {any} schema @param {unknown[]} [outer] @returns {object} */
export function fromZod3(schema, outer = []) {
  const definition = schema._def;
  if (outer.includes(definition)) return {};
  const convert = (/** @type {any} */ inner) => fromZod3(inner, [...outer, definition]);
  const wrapped = definition.innerType ?? definition.schema ?? definition.in;
  const converted = KINDS[definition.typeName]?.(definition, convert) ?? (wrapped ? convert(wrapped) : {});
  return definition.description ? { ...converted, description: definition.description } : converted;
}
