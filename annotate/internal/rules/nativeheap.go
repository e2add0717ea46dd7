package rules

import "github.com/stackstitch/stackstitch/annotate/report"

// nativeHeapMisuse finds malloc or free giving up on a damaged heap.
func nativeHeapMisuse(c *crash) []finding {
	line := c.message("free(): ", "malloc(): ", "realloc(): ", "munmap_chunk(): ", "malloc_consolidate(): ", "double free or corruption",
		"corrupted size vs. prev_size", "corrupted double-linked list", "*** glibc detected",
		"Sanitizer: heap-", "Sanitizer: attempting", "Sanitizer: alloc-dealloc")
	function := c.heapFunction()
	if line == "" && function == none {
		return nil
	}
	f := c.cause(report.NativeHeapMisuse, certainIf(line != "" || !c.faulted), "The native heap was misused")
	if line != "" {
		f.Message += ": " + quoted(line) + "."
	} else {
		f.Message += ", and " + c.name(function) + " failed on it."
	}
	f = f.adding("Memory was freed twice, freed by code that does not own it, or overrun, perhaps long before.")
	advice := "Run the program under Valgrind or AddressSanitizer, which stop at the first misuse."
	if function != none && c.blame != none && mayBeManaged(&c.frames[c.blame]) && c.frameNamed("free") != none {
		advice = "If a P/Invoke here returns a string, the marshaller frees it: declare the result as IntPtr. Otherwise, check each Marshal.Free and NativeMemory.Free."
	}
	return f.next(advice).titled("Native heap misuse", "").alone()
}

// heapFunction returns the outermost frame of the allocator, if the failure is inside it.
func (c *crash) heapFunction() int {
	found := none
	for i := c.start; (c.aborted || c.faulted) && i < min(len(c.frames), c.start+maxLibraryFrames); i++ {
		f := &c.frames[i]
		if isOneOf(f, "malloc", "free", "cfree", "calloc", "realloc", "libc_malloc", "libc_free", "libc_calloc", "libc_realloc",
			"int_malloc", "int_free", "int_realloc", "malloc_printerr", "malloc_consolidate", "unlink_chunk", "munmap_chunk") {
			found = i
		} else if !isSystem(f) && roleOf(f) == 0 {
			break
		}
	}
	if c.faulted && c.isJustBelowSP(c.faultingAccess().address) {
		return none // the allocator only happened to be running when the stack ran out
	}
	return found
}
