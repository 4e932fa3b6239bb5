package relay

import (
	"cmp"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"google.golang.org/grpc/codes"
)

// isGRPC is false for gRPC-Web, whose clients expect an HTTP status.
func isGRPC(req *http.Request) bool {
	rest, ok := strings.CutPrefix(req.Header.Get("Content-Type"), "application/grpc")
	return ok && req.ProtoMajor == 2 && !strings.HasPrefix(rest, "-")
}

// respondGRPC sends a response of trailers only.
func respondGRPC(w http.ResponseWriter, code codes.Code, message string) {
	w.Header().Set("Content-Type", "application/grpc")
	w.Header().Set("Grpc-Status", strconv.Itoa(int(code)))
	w.Header().Set("Grpc-Message", url.PathEscape(message))
	w.WriteHeader(http.StatusOK)
}

// grpcStatus returns the HTTP equivalent of a response's gRPC status. The response must have been read to its end.
func grpcStatus(res *http.Response) int {
	code, err := strconv.ParseUint(cmp.Or(res.Trailer.Get("Grpc-Status"), res.Header.Get("Grpc-Status")), 10, 32)
	if err != nil {
		return res.StatusCode
	}
	return statusOf(codes.Code(code))
}

// statuses follows google/rpc/code.proto. All other codes map to 500.
var statuses = map[codes.Code]int{
	codes.OK: 200, codes.Canceled: 499, codes.InvalidArgument: 400, codes.DeadlineExceeded: 504, codes.NotFound: 404,
	codes.AlreadyExists: 409, codes.PermissionDenied: 403, codes.ResourceExhausted: 429, codes.FailedPrecondition: 400,
	codes.Aborted: 409, codes.OutOfRange: 400, codes.Unimplemented: 501, codes.Unavailable: 503, codes.Unauthenticated: 401,
}

func statusOf(code codes.Code) int { return cmp.Or(statuses[code], http.StatusInternalServerError) }
