package backtrace

// IsCore reports whether the source is a writer of core files.
func (s Source) IsCore() bool {
	return s == KernelCore || s == Createdump || s == GDBCore || s == QEMUCore
}
