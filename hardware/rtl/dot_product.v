// The float32 dot product of two vectors, one in every enabled cycle: a multiplier for each term, then a
// tree that adds neighbours in pairs. Where a level has an odd count, its last value waits for the next.
module dot_product #(
    parameter TERMS = 25
) (
    input wire clock,
    input wire reset,
    input wire enable,

    input wire                in_valid,
    input wire                in_blank,  // Give +0 instead of the product.
    input wire [32*TERMS-1:0] a,
    input wire [32*TERMS-1:0] b,

    output wire        out_valid,
    output wire [31:0] result,
    output wire        busy
);
  localparam MULTIPLY_CYCLES = 2;
  localparam ADD_CYCLES = 4;
  localparam LEVELS = $clog2(TERMS);
  localparam CYCLES = MULTIPLY_CYCLES + LEVELS * ADD_CYCLES;

  function integer values_at(input integer depth);
    values_at = (TERMS + (1 << depth) - 1) >> depth;
  endfunction

  genvar l, n;
  generate
    for (l = 0; l <= LEVELS; l = l + 1) begin : level
      for (n = 0; n < values_at(l); n = n + 1) begin : node
        wire [31:0] total;
        if (l == 0) begin : product
          float_multiply multiply (
              .clock(clock),
              .enable(enable),
              .a(a[32*n+:32]),
              .b(b[32*n+:32]),
              .result(total)
          );
        end else if (2 * n + 1 < values_at(l - 1)) begin : pair
          float_add add (
              .clock(clock),
              .enable(enable),
              .a(level[l-1].node[2*n].total),
              .b(level[l-1].node[2*n+1].total),
              .result(total)
          );
        end else begin : odd
          delay #(
              .WIDTH (32),
              .CYCLES(ADD_CYCLES)
          ) carry (
              .clock  (clock),
              .enable (enable),
              .value  (level[l-1].node[2*n].total),
              .delayed(total)
          );
        end
      end
    end
  endgenerate

  reg [CYCLES-1:0] valid, blank;

  always @(posedge clock) begin
    if (enable) begin
      valid <= {valid[CYCLES-2:0], in_valid};
      blank <= {blank[CYCLES-2:0], in_blank};
    end
    if (reset) valid <= 0;
  end

  assign out_valid = valid[CYCLES-1];
  assign result = blank[CYCLES-1] ? 32'd0 : level[LEVELS].node[0].total;
  assign busy = |valid;
endmodule
