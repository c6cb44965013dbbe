// Takes SIZE x SIZE weights and then SIDE x SIDE pixels, both row-major, and gives a word for each pixel:
// the weighted sum of the patch that ends there. Where the patch would leave the image the word is +0,
// so nothing of an earlier job shows. One word moves per cycle, and a waiting result stalls every stage.
module convolution #(
    parameter SIZE = 5,
    parameter SIDE = 228
) (
    input wire clock,
    input wire reset,

    input  wire        in_valid,
    output wire        in_ready,
    input  wire [31:0] in_data,

    output wire        out_valid,
    input  wire        out_ready,
    output wire [31:0] out_data,

    output wire busy
);
  localparam TAPS = SIZE * SIZE;
  localparam BITS = $clog2(SIDE);

  assign in_ready = !out_valid || out_ready;

  reg [$clog2(TAPS+1)-1:0] weights_loaded;
  reg [BITS-1:0] row, column;
  wire loading = weights_loaded != TAPS;
  wire take = in_valid && in_ready;

  always @(posedge clock)
    if (reset) begin
      weights_loaded <= 0;
      row <= 0;
      column <= 0;
    end else if (take) begin
      if (loading) weights_loaded <= weights_loaded + 1'b1;
      else if (column != SIDE - 1) column <= column + 1'b1;
      else if (row != SIDE - 1) {row, column} <= {row + 1'b1, {BITS{1'b0}}};
      else {weights_loaded, row, column} <= 0;
    end

  // These keep step with the window's two stages. So do the weights: the next job's may follow at once.
  reg [1:0] is_pixel, is_margin;
  reg is_weight;
  reg [31:0] word;
  reg [32*TAPS-1:0] weights;  // In the patch's order: the last to arrive is word 0.

  always @(posedge clock) begin
    if (in_ready) begin
      is_pixel <= {is_pixel[0], in_valid && !loading};
      is_margin <= {is_margin[0], row < SIZE - 1 || column < SIZE - 1};
      is_weight <= in_valid && loading;
      word <= in_data;
      if (is_weight) weights <= {weights[32*(TAPS-1)-1:0], word};
    end
    if (reset) is_pixel <= 0;
  end

  wire [32*TAPS-1:0] patch;
  wire summing;
  assign busy = |is_pixel || summing;

  sliding_window #(
      .SIZE (SIZE),
      .WIDTH(SIDE)
  ) window (
      .clock (clock),
      .enable(in_ready),
      .push  (in_valid && !loading),
      .pixel (in_data),
      .column(column),
      .patch (patch)
  );

  dot_product #(
      .TERMS(TAPS)
  ) dot (
      .clock(clock),
      .reset(reset),
      .enable(in_ready && busy),
      .in_valid(is_pixel[1]),
      .in_blank(is_margin[1]),
      .a(patch),
      .b(weights),
      .out_valid(out_valid),
      .result(out_data),
      .busy(summing)
  );
endmodule
