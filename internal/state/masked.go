package state

// Masked stands for a secret wherever it would be shown.
const Masked = "(sensitive)"
