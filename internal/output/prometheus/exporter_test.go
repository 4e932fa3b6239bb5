package prometheus

import (
	"fmt"
	"testing"
	"time"

	"github.com/simload/simload/internal/metrics"
)

func TestKindsOfErrorAreBoundedAndStayText(t *testing.T) {
	const seconds = 100
	s := &series{errors: map[string]int64{}}
	for i := range seconds {
		var second metrics.Series
		second.RecordError(fmt.Sprint("\x1b[2J", i), "", time.Second)
		s.add(&second)
	}
	if len(s.errors) != maxErrorKinds+1 || s.errors[metrics.OtherKind] != seconds-maxErrorKinds ||
		s.errors[`\x1b[2J0`] != 1 {
		t.Errorf("the kinds are %#v", s.errors)
	}
}
