package gcinfo

import (
	"fmt"
	"slices"
)

const (
	// maxTimelineWork bounds the offsets of a timeline times the entries that are read for each.
	maxTimelineWork = 1 << 29
	// costPerOffset is the least that an offset counts for.
	costPerOffset = 1 << 10
	// maxTimelineSlots bounds the slots that it lists.
	maxTimelineSlots = 1 << 21
)

// Moment is an offset with the tracked slots that are recorded as live there, scratch ones included.
type Moment struct {
	Offset uint32
	Live   []Slot
}

// Timeline is all that a method records about its tracked slots.
type Timeline struct {
	Safepoints []Moment
	// Ranges has, for each of Info.Ranges, its start and every offset at which something changes.
	Ranges [][]Moment
}

// Timeline decodes the live slots of the whole method. With an error it returns what came before.
func (i *Info) Timeline() (Timeline, error) {
	var timeline Timeline
	safepoints, err := i.Safepoints()
	if err != nil {
		return timeline, err
	}
	ranges, err := i.Ranges()
	if err != nil {
		return timeline, err
	}
	step := uint32(1)
	if encoding := encodings[i.Arch]; encoding != nil && i.Version >= 4 {
		step <<= encoding.codeShift
	}
	offsets := int64(len(safepoints))
	for _, r := range ranges {
		offsets += int64((r.End - r.Start) / step)
	}
	if offsets*int64(i.tables.cost()+costPerOffset) > maxTimelineWork {
		return timeline, fmt.Errorf("GC info: listing the live slots would take more steps than the limit of %d", maxTimelineWork)
	}

	listed := 0
	add := func(moments *[]Moment, offset uint32, onlyChanges bool) error {
		live, err := i.tables.trackedAt(offset)
		if n := len(*moments); err != nil || onlyChanges && n > 0 && slices.Equal((*moments)[n-1].Live, live) {
			return damaged(err)
		}
		if listed += len(live); listed > maxTimelineSlots {
			return fmt.Errorf("GC info: there are more live slots to list than the limit of %d", maxTimelineSlots)
		}
		*moments = append(*moments, Moment{offset, slices.Clone(live)})
		return nil
	}
	for _, offset := range safepoints {
		if err := add(&timeline.Safepoints, offset, false); err != nil {
			return timeline, err
		}
	}
	for _, r := range ranges {
		var moments []Moment
		for offset := r.Start; offset < r.End; offset += step {
			if err := add(&moments, offset, true); err != nil {
				return timeline, err
			}
		}
		timeline.Ranges = append(timeline.Ranges, moments)
	}
	return timeline, nil
}
