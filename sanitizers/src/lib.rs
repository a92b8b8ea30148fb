//! Maps tools to contracts, and judges calls and their effects.
