// The last stage of the adder and of the multiplier: rounds to nearest, ties to even, and packs a float32.
// A result that is subnormal after rounding becomes a zero of its sign, as in x86's flush-to-zero mode.
module float_round (
    input wire clock,
    input wire enable,

    input wire        sign,
    input wire [ 9:0] exponent,  // Biased, in two's complement: it may lie outside float32's range.
    input wire [22:0] fraction,  // Without the leading one.
    input wire        half,      // The first bit after the fraction.
    input wire        sticky,    // Whether any later bit is set.

    // Each of these overrides the number, and the flags before it.
    input wire zero,
    input wire infinite,
    input wire nan,

    output reg [31:0] result
);
  localparam [31:0] QUIET_NAN = 32'h7FC00000;

  always @(posedge clock)
    if (enable) begin : round
      reg [32:0] rounded;
      // A carry out of the fraction leaves it zero and raises the exponent, which is just what is needed.
      rounded = {exponent, fraction} + {32'd0, half & (sticky | fraction[0])};
      if (nan) result <= QUIET_NAN;
      else if (infinite) result <= {sign, 8'hFF, 23'd0};
      else if (zero || rounded[32] || rounded[31:0] < 32'h00800000) result <= {sign, 31'd0};
      else if (rounded[31:0] >= 32'h7F800000) result <= {sign, 8'hFF, 23'd0};
      else result <= {sign, rounded[30:0]};
    end
endmodule
