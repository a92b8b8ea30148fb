//! Says what a server is and how it starts.
