package vectors

import (
	"bytes"
	"encoding/binary"
	"math"
)

// A stored vector is blocks of values. Each value is a byte, and each block has a scale of its own, since many models
// have a few dimensions that are far larger than the others, and would leave those only a bit or two.
const (
	blockValues = 32
	blockBytes  = blockValues + 4
)

// Vector is an embedding as it is stored. Its length is one, or else zero.
type Vector []byte

// unit scales an embedding to length one, and pads it to whole blocks.
func unit(embedding []float32) []float64 {
	values := make([]float64, (len(embedding)+blockValues-1)/blockValues*blockValues)
	var squares float64
	for _, x := range embedding {
		squares += float64(x) * float64(x)
	}
	if length := math.Sqrt(squares); length > 0 {
		for i, x := range embedding {
			values[i] = float64(x) / length
		}
	}
	return values
}

// Quantise gives an embedding the form in which it is stored.
func Quantise(embedding []float32) Vector {
	values := unit(embedding)
	v := make(Vector, 0, len(values)/blockValues*blockBytes)
	for ; len(values) > 0; values = values[blockValues:] {
		largest := float64(math.SmallestNonzeroFloat32)
		for _, x := range values[:blockValues] {
			largest = max(largest, math.Abs(x))
		}
		for _, x := range values[:blockValues] {
			v = append(v, byte(int8(math.Round(x/largest*math.MaxInt8))))
		}
		v = binary.LittleEndian.AppendUint32(v, math.Float32bits(float32(largest/math.MaxInt8)))
	}
	return v
}

func (v Vector) values() (embedding []float32) {
	for ; len(v) >= blockBytes; v = v[blockBytes:] {
		scale := math.Float32frombits(binary.LittleEndian.Uint32(v[blockValues:]))
		for _, x := range v[:blockValues] {
			embedding = append(embedding, scale*float32(int8(x)))
		}
	}
	return embedding
}

// Query is the embedding of a question. It has 16 bits for each value, with which no block's sum overflows.
type Query [][blockValues]int32

// NewQuery readies an embedding to be compared with stored ones.
func NewQuery(embedding []float32) Query {
	values := unit(embedding)
	q := make(Query, len(values)/blockValues)
	for i, x := range values {
		q[i/blockValues][i%blockValues] = int32(math.Round(x * math.MaxInt16))
	}
	return q
}

// cosine takes a vector of the query's own size. A search spends nearly all its time here.
func (q Query) cosine(v Vector) (sum float32) {
	for i := range q {
		a, b := &q[i], (*[blockBytes]byte)(v[i*blockBytes:])
		var dot int32
		for j := 0; j < blockValues; j += 8 {
			x, y := (*[8]int32)(a[j:]), (*[8]byte)(b[j:])
			dot += x[0]*int32(int8(y[0])) + x[1]*int32(int8(y[1])) + x[2]*int32(int8(y[2])) + x[3]*int32(int8(y[3])) +
				x[4]*int32(int8(y[4])) + x[5]*int32(int8(y[5])) + x[6]*int32(int8(y[6])) + x[7]*int32(int8(y[7]))
		}
		sum += float32(dot) * math.Float32frombits(binary.LittleEndian.Uint32(b[blockValues:]))
	}
	return sum / math.MaxInt16
}

// Model is what made some vectors. Its name does not tell, since many servers answer to any name with the one model that
// they have. So it is also known by what it makes of one fixed text.
type Model struct {
	Name string `json:"name"`
	// Dimensions and Probe are zero until the endpoint has been asked.
	Dimensions int    `json:"dimensions,omitempty"`
	Probe      Vector `json:"probe,omitempty"`
}

// Is reports whether the vectors of two models may be compared. One model gives slightly different ones from call to
// call, and two give unrelated ones.
func (m Model) Is(other Model) bool {
	const alike = 0.95
	if m.Name != other.Name || m.Dimensions != other.Dimensions || len(m.Probe) != len(other.Probe) {
		return false
	}
	return bytes.Equal(m.Probe, other.Probe) || NewQuery(m.Probe.values()).cosine(other.Probe) >= alike
}
