// Package debugger reads a process through gdb or lldb. A script in the debugger starts stackstitch with a socket
// as its standard input, describes the process on it, and then answers requests for memory. docs/debuggers.md
// describes the exchange.
package debugger

import (
	"embed"
	"encoding/json"
	"fmt"
	"os"
	"strings"
)

//go:embed scripts/*.py
var scripts embed.FS

// Script returns the Python that adds the stitch command to "gdb" or "lldb". The command runs this program, or
// the stackstitch on the PATH if this one has gone.
func Script(name string) (string, error) {
	binary, _ := os.Executable() // without it there is still the PATH
	return script(name, binary)
}

func script(name, binary string) (string, error) {
	if name != "gdb" && name != "lldb" {
		return "", fmt.Errorf("there is no script for %q; expected gdb or lldb", name)
	}
	own, err := scripts.ReadFile("scripts/" + name + ".py")
	if err != nil {
		return "", err
	}
	shared, err := scripts.ReadFile("scripts/shared.py")
	if err != nil {
		return "", err
	}
	// A JSON string is a Python string too.
	quoted, err := json.Marshal(binary)
	if err != nil {
		return "", err
	}
	return string(own) + "\n\n" + strings.Replace(string(shared), `"BINARY"`, string(quoted), 1), nil
}
