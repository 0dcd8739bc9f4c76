/* */
SECTIONS {
  .text.hot : {
 *(.text.mi_*)
 }
} INSERT BEFORE .text;
