// Package deps reads the NAME.deps.json in which the SDK lists a program's files, and where each came from.
package deps

import (
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"path"
	"slices"
)

// maxSize bounds the file, which has some hundreds of kilobytes in a large program.
const maxSize = 32 << 20

// Read returns where each assembly and native library came from, by file name: "project", "package", "runtimepack"
// or "reference".
func Read(r io.Reader) (map[string]string, error) {
	type files map[string]struct{}
	var manifest struct {
		RuntimeTarget struct{ Name string }
		Targets       map[string]map[string]struct{ Runtime, Native, RuntimeTargets files }
		Libraries     map[string]struct{ Type string }
	}
	if err := json.NewDecoder(io.LimitReader(r, maxSize)).Decode(&manifest); err != nil {
		return nil, fmt.Errorf("deps.json is damaged, or over the limit of %d bytes: %w", maxSize, err)
	}
	byFile, target := map[string]string{}, manifest.Targets[manifest.RuntimeTarget.Name]
	for _, name := range slices.Sorted(maps.Keys(target)) {
		for _, assets := range []files{target[name].Runtime, target[name].Native, target[name].RuntimeTargets} {
			for file := range assets {
				byFile[path.Base(file)] = manifest.Libraries[name].Type
			}
		}
	}
	return byFile, nil
}
