// A first-in, first-out queue of words. Its read is registered, so that a deep one becomes block RAM, and
// no output depends on an input of the same cycle.
module queue #(
    parameter ADDRESS_BITS = 4
) (
    input wire clock,
    input wire reset,

    input  wire        in_valid,
    output wire        in_ready,
    input  wire [31:0] in_data,

    output reg         out_valid,
    input  wire        out_ready,
    output reg  [31:0] out_data,

    output wire busy
);
  localparam DEPTH = 1 << ADDRESS_BITS;

  reg [31:0] words[0:DEPTH-1];
  reg [ADDRESS_BITS:0] head, tail;  // The extra bit tells full from empty.

  wire stored = head != tail;
  wire store = in_valid && in_ready;
  wire fetch = stored && (!out_valid || out_ready);

  assign in_ready = (head ^ tail) != DEPTH;
  assign busy = stored || out_valid;

  always @(posedge clock) begin
    if (store) words[tail[ADDRESS_BITS-1:0]] <= in_data;
    if (fetch) out_data <= words[head[ADDRESS_BITS-1:0]];
  end

  always @(posedge clock)
    if (reset) begin
      head <= 0;
      tail <= 0;
      out_valid <= 1'b0;
    end else begin
      if (store) tail <= tail + 1'b1;
      if (fetch) head <= head + 1'b1;
      out_valid <= fetch || (out_valid && !out_ready);
    end
endmodule
