import js from "@eslint/js";
import ts from "typescript-eslint";

export default [
  { ignores: ["target"] },
  js.configs.recommended,
  ...ts.configs.recommended,
  // tsc knows the globals of each file better.
  { rules: { "no-undef": "off" } },
];
