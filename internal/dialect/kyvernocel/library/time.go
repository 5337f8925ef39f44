package library

import (
	"fmt"
	"time"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
)

func timeFunctions() []cel.EnvOption {
	self := hostType(Time)
	return []cel.EnvOption{
		cel.Variable(Time, self),
		method("now", overload{[]*cel.Type{self}, cel.TimestampType, func(args ...ref.Val) ref.Val {
			return types.Timestamp{Time: unwrap[*Host](args[0]).World.Now().UTC()}
		}}),
		function(overload{[]*cel.Type{cel.TimestampType, cel.DurationType}, cel.TimestampType, func(args ...ref.Val) ref.Val {
			return types.Timestamp{Time: unwrap[time.Time](args[0]).Truncate(unwrap[time.Duration](args[1]))}
		}}, "time.truncate"),
		function(overload{[]*cel.Type{cel.TimestampType}, cel.StringType, func(args ...ref.Val) ref.Val {
			at := unwrap[time.Time](args[0])
			return types.String(fmt.Sprintf("%d %d %d %d %d", at.Minute(), at.Hour(), at.Day(), at.Month(), at.Weekday()))
		}}, "time.toCron"),
	}
}
