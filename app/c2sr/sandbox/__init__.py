"""The namespaces, the throwaway root and the caps that a target runs under. docs/sandbox.md is the policy."""
